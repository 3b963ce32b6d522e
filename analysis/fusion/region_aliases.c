#include "analysis/fusion/region_aliases.h"

#include "analysis/fusion/group.h"

static bool set_has(const Map *set, int32_t id)
{
    return map_find(set, &id, sizeof id);
}

static bool gives_its_input(const Graph *graph, NodeId node)
{
    if (node_kind(graph, node) == PRIM_PROFILE || node_kind(graph, node) == PRIM_CONSTANT_CHUNK)
        return node_input_count(graph, node) > 0;
    const Overload *overload = node_overload(graph, node);
    return overload && overload->result_count && overload->results[0].alias == ALIAS_SHARED &&
           !overload->results[0].is_undeclared;
}

/* The value whose memory it shares. None if that may be an input's, as all in a list may. */
static ValueId memory_of(const Graph *graph, ValueId value)
{
    while (value_is_tensor(graph, value) && gives_its_input(graph, value_node(graph, value)))
        value = node_input(graph, value_node(graph, value), 0);
    OpKind kind = node_kind(graph, value_node(graph, value));
    return kind != PRIM_PARAM && value_is_tensor(graph, value) ? value : 0;
}

/* Of the results that share memory, the first may stay. */
static void choose_aliases(const Graph *graph, BlockId body, bool of_inputs, Map *chosen)
{
    Map results = {0}, given = {0};
    FOR_EACH_INPUT (result, graph, block_tail(graph, body))
        map_insert(&results, &result, sizeof result);
    FOR_EACH_NODE (node, graph, body) {
        FOR_EACH_OUTPUT (output, graph, node) {
            if (!set_has(&results, output))
                continue;
            ValueId memory = memory_of(graph, output);
            if (of_inputs ? !memory : map_insert(&given, &memory, sizeof memory)->number++ > 0)
                map_insert(chosen, &node, sizeof node);
        }
    }
    map_free(&results);
    map_free(&given);
}

static bool expel(Graph *graph, NodeId region, bool of_inputs)
{
    BlockId body = node_subgraph(graph, region);
    Map chosen = {0};
    IdList leaving = {0};
    choose_aliases(graph, body, of_inputs, &chosen);
    FOR_EACH_NODE (node, graph, body) {
        FOR_EACH_INPUT (input, graph, node) {
            if (set_has(&chosen, value_node(graph, input)))
                map_insert(&chosen, &node, sizeof node);
        }
        if (set_has(&chosen, node))
            vec_push(&leaving, node);
    }
    for (int i = leaving.count - 1; i >= 0; i--)
        group_release(graph, region, leaving.items[i]);
    bool changed = leaving.count > 0;
    vec_free(&leaving);
    map_free(&chosen);
    return changed;
}

/* What the expelled nodes take becomes a result in turn. */
void region_expel_aliases(Graph *graph, NodeId region)
{
    for (bool changed = true; changed;) {
        changed = expel(graph, region, false);
        changed |= expel(graph, region, true);
    }
}
