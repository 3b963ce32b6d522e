/* Removes the profile nodes. Each value takes the type that all its uses that ran agree on. */
#include "analysis/fusion/region.h"
#include "analysis/graph/edit.h"

static void learn(Graph *graph, ValueId value, const Type *seen, bool *profiled)
{
    if (!value_is_tensor(graph, value) || seen->kind != TYPE_TENSOR ||
        seen == type_basic(graph->context, TYPE_TENSOR))
        return;
    const Type **type = &graph_value(graph, value)->type;
    *type = profiled[value] ? type_merge(graph->context, *type, seen) : seen;
    profiled[value] = true;
}

/* A value that goes into or out of a region has a twin there, and either may have the profile. */
static void share(Graph *graph, ValueId inner, ValueId outer, bool *profiled)
{
    if (profiled[inner])
        learn(graph, outer, value_type(graph, inner), profiled);
    else if (profiled[outer])
        learn(graph, inner, value_type(graph, outer), profiled);
}

static void visit(Graph *graph, NodeId node, void *state)
{
    bool *profiled = state;
    if (node_kind(graph, node) != PRIM_PROFILE)
        return;
    if (node_input_count(graph, node) == 0) {
        node_remove(graph, node);
        return;
    }
    ValueId value = node_input(graph, node, 0);
    learn(graph, value, profile_type(graph, node), profiled);
    node_replace(graph, node, value);
}

bool pass_specialize(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    bool *profiled = NEW(bool, graph->values.count);
    IdList regions = {0};
    regions_list(graph, &regions);
    rewrite_each(graph, graph->root, visit, profiled);
    FOR_EACH (region, &regions)
        rewrite_each(graph, node_subgraph(graph, *region), visit, profiled);
    /* Twice, since a type may have to come out of one region and go into another. */
    for (int round = 0; round < 2; round++) {
        FOR_EACH (region, &regions) {
            BlockId body = node_subgraph(graph, *region);
            for (int i = 0; i < node_input_count(graph, *region); i++)
                share(graph, block_parameter(graph, body, i), node_input(graph, *region, i),
                      profiled);
            for (int i = 0; i < node_output_count(graph, *region); i++)
                share(graph, block_result(graph, body, i), node_output(graph, *region, i),
                      profiled);
        }
    }
    vec_free(&regions);
    free(profiled);
    return true;
}
