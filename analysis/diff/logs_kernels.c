/* Inductor's half of a diff of logs. */
#include "analysis/diff/logs.h"
#include "analysis/explain/fusion/kernels.h"

/* What two groups must share to be paired. Each round pairs what the stricter ones left. */
typedef enum { SAME_SOURCE, SAME_LOOPS, SAME_OPERATORS, ROUND_COUNT } Round;

typedef struct {
    LogDiff *diff;
    Context *context;
    const InductorGraph *graphs[2];
    const char *function;
} GraphPair;

/* Pairs equal interned keys in order of appearance. `partners` holds -1 for those still free, and
 * a NULL key takes no part. */
static void pair_keys(const StringList keys[2], int *const partners[2])
{
    Map heads = {0};
    int *next = NEW(int, keys[0].count + 1);
    for (int i = keys[0].count - 1; i >= 0; i--) {
        if (!keys[0].items[i] || partners[0][i] >= 0)
            continue;
        MapEntry *head = map_insert(&heads, (const void *)&keys[0].items[i], sizeof(char *));
        next[i] = (int)head->number;
        head->number = i + 1;
    }
    for (int i = 0; i < keys[1].count; i++) {
        MapEntry *head = map_find(&heads, (const void *)&keys[1].items[i], sizeof(char *));
        if (partners[1][i] >= 0 || !head || !head->number)
            continue;
        partners[1][i] = (int)head->number - 1;
        partners[0][head->number - 1] = i;
        head->number = next[head->number - 1];
    }
    free(next);
    map_free(&heads);
}

static int *new_partners(int count)
{
    int *partners = NEW(int, count + 1);
    for (int i = 0; i < count; i++)
        partners[i] = -1;
    return partners;
}

static const char *group_key(const GraphPair *pair, int side, const SchedulerGroup *group,
                             Round round)
{
    Buffer key = {0};
    FOR_EACH (place, &group->nodes) {
        const SchedulerNode *node = &pair->graphs[side]->nodes.items[*place];
        if (node->kind == SCHEDULED_NOTHING)
            continue;
        buffer_printf(&key, ";%d", node->kind);
        FOR_EACH (op, &node->ops)
            buffer_printf(&key, " %s", *op);
        /* A kernel's name lists its operators, and ends with a number that shifts. */
        if (!inductor_is_scheduled(pair->graphs[side]) && work_is_generated(node->kind))
            buffer_append(&key, node->call, (size_t)(strrchr(node->call, '_') - node->call));
        if (round <= SAME_LOOPS && node->loops)
            buffer_puts(&key, node->loops);
        if (round == SAME_SOURCE && node->line.code)
            buffer_puts(&key, node->line.code);
    }
    return key.length ? context_take(pair->context, &key) : NULL;
}

static void add_group_change(GraphPair *pair, int side, int place, char sign, const char *suffix)
{
    static const char *const nouns[] = {"loop nest", "loop nest",     "library call",
                                        "fallback",  "external node", NULL};
    const InductorGraph *graph = pair->graphs[side];
    const SchedulerGroup *group = &graph->groups.items[place];
    const SchedulerNode *node = group_leader(graph, group);
    const char *call = kernels_group_call(graph, group);
    bool is_call = !inductor_is_scheduled(graph) && work_is_generated(node->kind);
    if (!nouns[node->kind])
        return;
    Buffer text = {0};
    buffer_printf(&text, "%s ", is_call ? "kernel" : nouns[node->kind]);
    kernels_print_mention(graph, place, &text);
    if (call && !is_call) {
        buffer_puts(&text, work_is_generated(node->kind) ? " in kernel " : " calls ");
        kernels_print_call(call, &text);
    }
    buffer_puts(&text, suffix);
    vec_push(&pair->diff->changes,
             (LogChange){sign, "kernel", pair->function, context_take(pair->context, &text),
                         node->line.location, node->line.code});
}

static void add_loop_change(GraphPair *pair, int before, int after)
{
    const IdList *olds = &pair->graphs[0]->groups.items[before].nodes;
    const IdList *news = &pair->graphs[1]->groups.items[after].nodes;
    for (int i = 0; i < MIN(olds->count, news->count); i++) {
        const char *from = pair->graphs[0]->nodes.items[olds->items[i]].loops;
        const char *to = pair->graphs[1]->nodes.items[news->items[i]].loops;
        if (from && to && from != to) {
            add_group_change(pair, 1, after, '~',
                             context_printf(pair->context, ": loops %s -> %s", from, to));
            return;
        }
    }
}

static void add_summary(GraphPair *pair)
{
    Buffer texts[2] = {0};
    for (int side = 0; side < 2; side++)
        kernels_print_summary(pair->graphs[side], 1, &texts[side]);
    if (strcmp(buffer_text(&texts[0]), buffer_text(&texts[1])) != 0 &&
        (pair->graphs[0]->sections & SECTION_CODE) == (pair->graphs[1]->sections & SECTION_CODE))
        vec_push(&pair->diff->changes,
                 (LogChange){'~', "graph", pair->function,
                             context_printf(pair->context, "%s -> %s", buffer_text(&texts[0]),
                                            buffer_text(&texts[1]))});
    buffer_free(&texts[0]);
    buffer_free(&texts[1]);
}

static void compare_groups(GraphPair *pair)
{
    int *const partners[2] = {new_partners(pair->graphs[0]->groups.count),
                              new_partners(pair->graphs[1]->groups.count)};
    for (Round round = 0; round < ROUND_COUNT; round++) {
        StringList keys[2] = {0};
        for (int side = 0; side < 2; side++) {
            FOR_EACH (group, &pair->graphs[side]->groups)
                vec_push(&keys[side], group_key(pair, side, group, round));
        }
        pair_keys(keys, partners);
        vec_free(&keys[0]);
        vec_free(&keys[1]);
    }
    add_summary(pair);
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < pair->graphs[side]->groups.count; i++) {
            if (partners[side][i] < 0)
                add_group_change(pair, side, i, side ? '+' : '-', "");
            else if (side)
                add_loop_change(pair, partners[1][i], i);
        }
        free(partners[side]);
    }
}

/* Whether the two say the same kinds of thing about their nodes. */
static bool are_comparable(const InductorGraph *a, const InductorGraph *b)
{
    InductorSections differing = a->sections ^ b->sections;
    bool are_listed[2] = {a->sections & (SECTION_BEFORE | SECTION_AFTER),
                          b->sections & (SECTION_BEFORE | SECTION_AFTER)};
    return !(differing & (SECTION_GRAPH | SECTION_FUSION)) && are_listed[0] == are_listed[1] &&
           inductor_is_scheduled(a) == inductor_is_scheduled(b) &&
           (are_listed[0] || !(differing & SECTION_CODE));
}

static bool compare_graph(LogDiff *diff, int side, const InductorGraph *graph,
                          const InductorGraph *partner)
{
    Context *context = diff->logs[0]->context;
    GraphPair pair = {diff, context, {partner, graph}, kernels_graph_title(context, graph)};
    if (!partner) {
        Buffer text = {0};
        buffer_printf(&text, "graph %s of ", graph->id ? graph->id : "with no id");
        kernels_print_summary(graph, 1, &text);
        vec_push(&diff->changes, (LogChange){side ? '+' : '-', "graph", pair.function,
                                             context_take(context, &text)});
    } else if (are_comparable(partner, graph)) {
        compare_groups(&pair);
    } else {
        context_note(context, &diff->remarks,
                     "The kernels of %s are not compared: the logs have different channels for it.",
                     pair.function);
        return false;
    }
    return true;
}

bool log_diff_kernels(LogDiff *diff)
{
    Context *context = diff->logs[0]->context;
    const InductorLog *logs[2] = {diff->logs[0]->inductor, diff->logs[1]->inductor};
    if (!logs[0]->graphs.count || !logs[1]->graphs.count) {
        if (logs[0]->graphs.count || logs[1]->graphs.count)
            context_note(context, &diff->remarks, "Kernels are not compared: %s shows none.",
                         diff->logs[logs[0]->graphs.count > 0]->name);
        return false;
    }
    int *const partners[2] = {new_partners(logs[0]->graphs.count),
                              new_partners(logs[1]->graphs.count)};
    StringList keys[2] = {0};
    bool compared = false;
    for (int side = 0; side < 2; side++) {
        FOR_EACH (graph, &logs[side]->graphs)
            vec_push(&keys[side], kernels_graph_title(context, graph));
    }
    pair_keys(keys, partners);
    /* One graph a side is the same graph, though its function may have been renamed. */
    if (keys[0].count == 1 && keys[1].count == 1)
        partners[0][0] = partners[1][0] = 0;
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < keys[side].count; i++) {
            int partner = partners[side][i];
            if (side || partner < 0)
                compared |= compare_graph(diff, side, &logs[side]->graphs.items[i],
                                          partner < 0 ? NULL : &logs[0]->graphs.items[partner]);
        }
        vec_free(&keys[side]);
        free(partners[side]);
    }
    return compared;
}
