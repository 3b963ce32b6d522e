#include "analysis/compile/tensor_keys.h"

#include <ctype.h>
#include <limits.h>

#include "ir/text/scanner.h"
#include "ir/text/weight_names.h"

typedef struct {
    const char *name; /* the graph's */
    const char *key;  /* what a checkpoint would call it, wrappers aside; NULL if it is no weight */
} Wanted;

typedef struct {
    Program *program;
    const Map *offered;
    VEC(Wanted) wanted;
    Map containers; /* names whose items have keys of their own: xs.0 */
    bool is_open;   /* it reads an attribute whose path only a run can tell */
    Map unclaimed;  /* by their plain form; NULL where two have the same */
    Map claimed;
    bool took_any;
} Matcher;

static void want(Matcher *matcher, ValueId value, const char *name, const char *key)
{
    vec_push(&matcher->wanted, (Wanted){name, key});
    if (!value_is_tensor(matcher->program->graph, value))
        map_insert(&matcher->containers, name, strlen(name));
}

static void list_inputs(Matcher *matcher)
{
    const Graph *graph = matcher->program->graph;
    const Signature *signature = &matcher->program->signature;
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        const char *name = value_name(graph, input);
        const MapEntry *stated = map_find(&signature->weight_keys, name, strlen(name));
        want(matcher, input, name,
             stated                 ? stated->pointer
             : signature->is_stated ? NULL
                                    : weight_name_path(graph->context, name));
    }
}

static void list_stored(Matcher *matcher)
{
    const Graph *graph = matcher->program->graph;
    const char **paths = NEW(const char *, graph->values.count);
    if (program_has_self(matcher->program))
        paths[block_parameter(graph, graph->root, 0)] = "";
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        ValueId value = node_output_count(graph, node) ? node_output(graph, node, 0) : 0;
        if (value && node_kind(graph, node) == PRIM_CONSTANT &&
            type_holds_tensors(value_type(graph, value)))
            want(matcher, value, value_name(graph, value), NULL);
        if (!value || node_kind(graph, node) != PRIM_GET_ATTR || !node_input_count(graph, node))
            continue;
        const char *owner = paths[node_input(graph, node, 0)];
        const char *name = node_string_attribute(graph, node, "name");
        if (!owner || !name || strlen(owner) > PATH_MAX) {
            matcher->is_open = true;
            continue;
        }
        paths[value] = context_printf(graph->context, "%s%s%s", owner, *owner ? "." : "", name);
        if (value_type(graph, value)->kind != TYPE_NAMED)
            want(matcher, value, paths[value], paths[value]);
    }
    free(paths);
}

/* As export would name it, less what torch.compile, DDP, FSDP and checkpointing add to a key. */
static const char *plain_form(Context *context, const char *key)
{
    static const char *const wrappers[] = {"_orig_mod.", "_fsdp_wrapped_module.",
                                           "_checkpoint_wrapped_module.", "module."};
    Buffer plain = {0};
    for (const char *at = key; *at;) {
        size_t wrapper = 0;
        for (int i = 0; (at == key || at[-1] == '.') && i < COUNT_OF(wrappers); i++) {
            if (starts_with(at, wrappers[i]) && (*at == '_' || !plain.length))
                wrapper = strlen(wrappers[i]);
        }
        if (!wrapper)
            buffer_putc(&plain, (char)(is_word_character(*at) ? tolower((unsigned char)*at) : '_'));
        at += MAX(wrapper, 1);
    }
    return context_take(context, &plain);
}

static const MapEntry *find(const Map *map, const char *key)
{
    return key ? map_find(map, key, strlen(key)) : NULL;
}

static void take(Matcher *matcher, const char *name, const MapEntry *offer)
{
    map_insert(&matcher->program->tensors, name, strlen(name))->pointer = offer->pointer;
    map_insert(&matcher->claimed, offer->key, offer->length);
    matcher->took_any = true;
}

static bool is_item(const Matcher *matcher, const char *key)
{
    for (const char *dot = key; (dot = strchr(dot, '.')); dot++) {
        if (map_find(&matcher->containers, key, (size_t)(dot - key)))
            return true;
    }
    return false;
}

/* By the graph's own names, or by the keys of a checkpoint that no name has claimed. */
static void take_exact(Matcher *matcher, bool by_key)
{
    FOR_EACH (wanted, &matcher->wanted) {
        const MapEntry *offer = find(matcher->offered, by_key ? wanted->key : wanted->name);
        if (offer && !(by_key && find(&matcher->claimed, wanted->key))) {
            take(matcher, wanted->name, offer);
            wanted->key = NULL;
        }
    }
}

static void sort_the_rest(Matcher *matcher)
{
    MAP_FOR_EACH (offer, matcher->offered) {
        if (find(&matcher->claimed, offer->key))
            continue;
        const char *plain = plain_form(matcher->program->graph->context, offer->key);
        bool is_alone = !find(&matcher->unclaimed, plain);
        map_insert(&matcher->unclaimed, plain, strlen(plain))->pointer = is_alone ? offer : NULL;
        if (matcher->is_open || is_item(matcher, offer->key))
            take(matcher, offer->key, offer);
    }
}

bool program_take_tensors(Program *program, const Map *offered, KeyKind kind)
{
    Matcher matcher = {program, offered};
    list_inputs(&matcher);
    list_stored(&matcher);
    if (kind == KEYS_OF_ANYTHING)
        take_exact(&matcher, false);
    take_exact(&matcher, true);
    sort_the_rest(&matcher);
    FOR_EACH (wanted, &matcher.wanted) {
        const MapEntry *alike =
            wanted->key ? find(&matcher.unclaimed, plain_form(program->graph->context, wanted->key))
                        : NULL;
        if (alike && alike->pointer)
            take(&matcher, wanted->name, alike->pointer);
    }
    vec_free(&matcher.wanted);
    map_free(&matcher.containers);
    map_free(&matcher.unclaimed);
    map_free(&matcher.claimed);
    return matcher.took_any;
}
