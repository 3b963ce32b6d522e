#include "analysis/compile/baked_sizes.h"

#include <ctype.h>
#include <stdio.h>

#include "ir/text/read.h"
#include "ir/text/size_text.h"

typedef struct {
    const Program *program;
    StringList *notes;
    Map places; /* of the inputs, by name */
    bool has_made_types;
    const Call *call;
} Check;

/* Export names the placeholder of L['batch']['ids'][0] batch_ids_0, and that of L['kwargs']['a'] a.
 */
static Datum find_input(const Check *check, Slice path)
{
    Buffer name = {0};
    size_t second = 0;
    for (const char *at = path.start + strlen("L"); at < slice_end(path); at++) {
        if (is_word_character(*at)) {
            buffer_putc(&name, (char)tolower((unsigned char)*at));
        } else if (name.length && (*at == '[' || *at == '.')) {
            buffer_putc(&name, '_');
            second = second ? second : name.length;
        }
    }
    const MapEntry *place = map_find(&check->places, name.data, name.length);
    if (!place && second)
        place = map_find(&check->places, name.data + second, name.length - second);
    buffer_free(&name);
    return place && starts_with(path.start, "L[") ? check->call->arguments[place->number]
                                                  : (Datum){0};
}

static bool find_size(void *check, Slice name, Size *size)
{
    const char *member = slice_find(name, ".size()[");
    Datum found = find_input(check, member ? slice_between(name.start, member) : name);
    char *end = NULL;
    unsigned long dim = member ? strtoul(member + strlen(".size()["), &end, 10) : 0;
    if (end == slice_end(name) - 1 && found.kind == DATUM_TENSOR &&
        dim < (size_t)found.tensor->rank)
        found = datum_size(found.tensor->sizes[dim]);
    *size = found.integer;
    return found.kind == DATUM_INT || found.kind == DATUM_BOOL;
}

/* Of the first `length` bytes; unknown if they take a name or some Python that is not known. */
static Datum evaluate(Check *check, const char *text, size_t length)
{
    Size size;
    return size_parse_with(find_size, check, (Slice){text, length}, &size) ? datum_size(size)
                                                                           : (Datum){0};
}

/* With L['x'].size()[0] as x.size(0). */
static const char *in_users_terms(Context *context, const char *text)
{
    Buffer out = {0};
    while (*text) {
        char name[256], dim[8];
        int named = 0, sized = 0;
        if (*text == 'L')
            (void)sscanf(text, "L['%255[^']']%n.size()[%7[0-9]]%n", name, &named, dim, &sized);
        buffer_append(&out, named ? name : text, named ? strlen(name) : 1);
        if (sized)
            buffer_printf(&out, ".size(%s)", dim);
        text += MAX(MAX(named, sized), 1);
    }
    return context_take(context, &out);
}

/* `found` is what the call has in its place, if that can be said in a word. */
static const char *describe(const Check *check, const char *wanted, Datum found)
{
    Buffer text = {0};
    buffer_printf(&text, "this graph was made for %s, but call %d %s", wanted,
                  (int)(check->call - check->program->calls.items) + 1,
                  found.kind ? "has " : "does not meet that");
    if (found.kind)
        datum_print(found, &text);
    return context_take(check->program->graph->context, &text);
}

static bool is_same_constant(Datum a, Datum b)
{
    if (datum_is_number(a) && datum_is_number(b))
        return !(datum_real(a) < datum_real(b) || datum_real(a) > datum_real(b));
    return a.kind == b.kind && (a.kind != DATUM_STRING || strcmp(a.text, b.text) == 0);
}

static const char *check_input(const Check *check, ValueId input, Datum argument)
{
    const Graph *graph = check->program->graph;
    const char *name = value_name(graph, input);
    const MapEntry *baked = map_find(&check->program->signature.constants, name, strlen(name));
    if (baked && !is_same_constant(*(const Datum *)baked->pointer, argument)) {
        Buffer wanted = {0};
        buffer_printf(&wanted, "%s == ", name);
        datum_print(*(const Datum *)baked->pointer, &wanted);
        return describe(check, context_take(graph->context, &wanted), argument);
    }
    const TensorType *type = &value_type(graph, input)->tensor;
    /* In a dump, a type may be only that of some earlier call. */
    if (!check->has_made_types || !value_is_tensor(graph, input) || argument.kind != DATUM_TENSOR ||
        type->rank < 0)
        return NULL;
    if (check->program->signature.is_stated && type->dtype && type->dtype != argument.tensor->dtype)
        return describe(check,
                        context_printf(graph->context, "%s.dtype == torch.%s", name,
                                       dtype_python_name(type->dtype)),
                        argument);
    if (type->rank != argument.tensor->rank)
        return describe(check, context_printf(graph->context, "%s.dim() == %d", name, type->rank),
                        datum_int(argument.tensor->rank));
    for (int d = 0; d < type->rank; d++) {
        if (type->sizes[d] >= 0 && !size_is(argument.tensor->sizes[d], type->sizes[d]))
            return describe(check,
                            context_printf(graph->context, "%s.size(%d) == %lld", name, d,
                                           (long long)type->sizes[d]),
                            datum_size(argument.tensor->sizes[d]));
    }
    return NULL;
}

static const char *check_conditions(Check *check, const StringList *conditions)
{
    Context *context = check->program->graph->context;
    FOR_EACH (each, conditions) {
        Datum holds = evaluate(check, *each, strlen(*each));
        if (holds.kind && !holds.integer.value)
            return describe(check, in_users_terms(context, *each),
                            evaluate(check, *each, strcspn(*each, " ")));
        if (!holds.kind && check->call == check->program->calls.items)
            context_note(context, check->notes,
                         "this graph was made for %s, which irscope cannot check", *each);
    }
    return NULL;
}

static const char *find_misfit(const Program *program, const StringList *conditions,
                               StringList *notes)
{
    const Graph *graph = program->graph;
    if (program->calls_assumed || program->front_end != FRONT_END_FX)
        return NULL;
    Check check = {program, notes, .has_made_types = graph->source && source_is_fx(graph->source)};
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        const char *name = value_name(graph, input);
        map_insert(&check.places, name, strlen(name))->number = graph_value(graph, input)->index;
    }
    const char *misfit = NULL;
    FOR_EACH (call, &program->calls) {
        check.call = call;
        for (int i = 0; !misfit && i < call->count; i++)
            misfit =
                check_input(&check, block_parameter(graph, graph->root, i), call->arguments[i]);
        misfit = misfit ? misfit : check_conditions(&check, conditions);
    }
    map_free(&check.places);
    return misfit;
}

void program_check_fit(Program *program)
{
    program->misfit = find_misfit(program, &program->signature.conditions, &program->notes);
}

const char *program_misfit(const Program *program, const Call *call)
{
    Program with_call = *program;
    StringList notes = {0};
    with_call.calls = (CallList){(Call *)call, 1};
    const char *misfit = find_misfit(&with_call, &program->signature.conditions, &notes);
    vec_free(&notes);
    return misfit;
}

bool program_may_run(const Program *program, StringList *notes, Diagnostic *diagnostic)
{
    const Signature *signature = &program->signature;
    if (program->misfit)
        return !(signature->is_stated || signature->conditions.count ||
                 signature->constants.count) ||
               diagnose(diagnostic, "%s", program->misfit);
    const char *untraced = find_misfit(program, &signature->hopes, notes);
    if (untraced)
        context_note(
            program->graph->context, notes,
            "%s. PyTorch runs it all the same, but a model that branches on that size would differ",
            untraced);
    return true;
}
