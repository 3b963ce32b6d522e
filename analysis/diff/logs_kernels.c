/* The kernels that came or went between two runs. */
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

/* A prediction lists operators and loops in its own way, so it is known by what each node stores.
 */
static const char *stored_key(Context *context, const InductorGraph *graph,
                              const SchedulerGroup *group, Round round)
{
    Hash hash = 0;
    FOR_EACH (place, &group->nodes) {
        const SchedulerNode *node = &graph->nodes.items[*place];
        const SchedulerBuffer *buffer = work_is_generated(node->kind) && node->writes.count
                                            ? inductor_buffer(graph, node->writes.items->buffer)
                                            : NULL;
        Hash own = buffer ? hash_mix(buffer->tensor.dtype, (Hash)buffer->tensor.bytes) : 0;
        if (round == SAME_SOURCE && node->line.code)
            own = hash_mix(own, hash_text(node->line.code));
        hash += node->kind == SCHEDULED_NOTHING ? 0 : hash_mix(own, node->kind + 1);
    }
    return hash ? context_printf(context, "%llx", (unsigned long long)hash) : NULL;
}

static const char *group_key(Context *context, const InductorGraph *graph,
                             const SchedulerGroup *group, Round round)
{
    Buffer key = {0};
    FOR_EACH (place, &group->nodes) {
        const SchedulerNode *node = &graph->nodes.items[*place];
        if (node->kind == SCHEDULED_NOTHING)
            continue;
        buffer_printf(&key, ";%d", node->kind);
        FOR_EACH (op, &node->ops)
            buffer_printf(&key, " %s", *op);
        /* A kernel's name lists its operators, and ends with a number that shifts. */
        if (!inductor_is_scheduled(graph) && work_is_generated(node->kind))
            buffer_append(&key, node->call, (size_t)(strrchr(node->call, '_') - node->call));
        if (round <= SAME_LOOPS && node->loops)
            buffer_puts(&key, node->loops);
        if (round == SAME_SOURCE && node->line.code)
            buffer_puts(&key, node->line.code);
    }
    return key.length ? context_take(context, &key) : NULL;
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
    log_diff_add(pair->diff, LAYER_KERNELS,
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
        log_diff_add(pair->diff, LAYER_KERNELS,
                     (LogChange){'~', "graph", pair->function,
                                 context_printf(pair->context, "%s -> %s", buffer_text(&texts[0]),
                                                buffer_text(&texts[1]))});
    buffer_free(&texts[0]);
    buffer_free(&texts[1]);
}

static void compare_groups(GraphPair *pair)
{
    bool is_predicted = pair->graphs[0]->is_predicted || pair->graphs[1]->is_predicted;
    Pairing pairing = pairing_new(pair->graphs[0]->groups.count, pair->graphs[1]->groups.count);
    for (Round round = 0; round < ROUND_COUNT; round++) {
        for (int side = 0; side < 2; side++) {
            FOR_EACH (group, &pair->graphs[side]->groups)
                vec_push(&pairing.keys[side], (is_predicted ? stored_key : group_key)(
                                                  pair->context, pair->graphs[side], group, round));
        }
        pairing_match(&pairing);
    }
    if (!is_predicted)
        add_summary(pair);
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < pair->graphs[side]->groups.count; i++) {
            if (pairing.partners[side][i] < 0)
                add_group_change(pair, side, i, side ? '+' : '-', "");
            else if (side && !is_predicted)
                add_loop_change(pair, pairing.partners[1][i], i);
        }
    }
    pairing_free(&pairing);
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
    Context *context = diff->context;
    GraphPair pair = {diff, context, {partner, graph}, kernels_graph_title(context, graph)};
    if (!partner) {
        Buffer text = {0};
        buffer_printf(&text, "graph %s of ", graph->id ? graph->id : "with no id");
        kernels_print_summary(graph, 1, &text);
        log_diff_add(
            diff, LAYER_KERNELS,
            (LogChange){side ? '+' : '-', "graph", pair.function, context_take(context, &text)});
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

static const char *graph_key(Context *context, const InductorGraph *graph)
{
    Hash hash = hash_text(kernels_graph_title(context, graph));
    FOR_EACH (group, &graph->groups)
        hash = hash_mix(hash, hash_text(group_key(context, graph, group, SAME_LOOPS)));
    return context_printf(context, "%llx", (unsigned long long)hash);
}

/* Ranks come in any order, so graphs that are alike go together first. */
static Pairing pair_graphs(Context *context, const InductorLog *const logs[2])
{
    Pairing pairing = pairing_new(logs[0]->graphs.count, logs[1]->graphs.count);
    for (int is_loose = 0; is_loose < 2; is_loose++) {
        for (int side = 0; side < 2; side++) {
            FOR_EACH (graph, &logs[side]->graphs)
                vec_push(&pairing.keys[side],
                         (is_loose ? kernels_graph_title : graph_key)(context, graph));
        }
        pairing_match(&pairing);
    }
    /* One graph a side is the same graph, though its function may have been renamed. */
    if (logs[0]->graphs.count == 1 && logs[1]->graphs.count == 1)
        pairing.partners[0][0] = pairing.partners[1][0] = 0;
    return pairing;
}

/* A trace has the code of a graph that came from the cache. Text lacks the scheduler's part. */
static bool hides_kernels(const Log *log)
{
    bool has_hit = false;
    FOR_EACH (compile, &log->cache->compiles) {
        FOR_EACH (lookup, &compile->lookups)
            has_hit |= lookup->result == LOOKUP_HIT && !compile->is_traced;
    }
    return has_hit || !log->inductor->graphs.count;
}

bool log_diff_has_kernels(const LogDiff *diff)
{
    return !hides_kernels(diff->logs[0]) && !hides_kernels(diff->logs[1]);
}

void log_diff_prediction(LogDiff *diff, const InductorGraph *const graphs[2])
{
    const InductorGraph *logged = graphs[graphs[0]->is_predicted];
    compare_groups(&(GraphPair){
        diff, diff->context, {graphs[0], graphs[1]}, kernels_graph_title(diff->context, logged)});
}

bool log_diff_kernels(LogDiff *diff)
{
    const InductorLog *const logs[2] = {diff->logs[0]->inductor, diff->logs[1]->inductor};
    if (!log_diff_has_kernels(diff)) {
        const Log *blind = diff->logs[!hides_kernels(diff->logs[0])];
        if (logs[0]->graphs.count || logs[1]->graphs.count)
            context_note(diff->context, &diff->remarks, "Kernels are not compared: %s %s.",
                         blind->name,
                         blind->inductor->graphs.count ? "has some from the cache" : "shows none");
        return false;
    }
    Pairing pairing = pair_graphs(diff->context, logs);
    bool compared = false;
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < logs[side]->graphs.count; i++) {
            int partner = pairing.partners[side][i];
            if (side || partner < 0)
                compared |= compare_graph(diff, side, &logs[side]->graphs.items[i],
                                          partner < 0 ? NULL : &logs[0]->graphs.items[partner]);
        }
    }
    pairing_free(&pairing);
    return compared;
}
