#include "analysis/explain/ungroup.h"

#include "analysis/fusion/group.h"
#include "analysis/fusion/guarded.h"
#include "analysis/passes/shared.h"

/* A dump numbers all the subgraphs of one graph together, whatever their kind. */
static void collect_in(const Graph *graph, BlockId top, GroupList *groups)
{
    int number = 0;
    FOR_EACH_NODE_DEEP (node, graph, top, false) {
        BlockId body = node_subgraph(graph, node);
        if (!body && !graph_node(graph, node)->subgraph_missing)
            continue;
        FusedGroup group = {
            context_printf(graph->context, "%s_%d", node_op_name(graph, node), number++)};
        if (!node_is_fusion_group(graph, node)) {
            if (body && node_kind(graph, node) != PRIM_FALLBACK_GRAPH)
                collect_in(graph, body, groups);
            continue;
        }
        for (NodeId inner = body ? block_head(graph, body) : 0;
             inner && (inner = graph_walk(graph, body, inner, true));) {
            if (node_does_work(graph, inner))
                vec_push(&group.nodes, inner);
        }
        vec_push(groups, group);
    }
}

void groups_collect(const Graph *graph, GroupList *groups)
{
    collect_in(graph, graph->root, groups);
}

void groups_free(GroupList *groups)
{
    FOR_EACH (group, groups)
        vec_free(&group->nodes);
    vec_free(groups);
}

static void keep_input_types(Graph *graph, NodeId group)
{
    for (int i = 0; i < node_input_count(graph, group); i++) {
        Value *outer = graph_value(graph, node_input(graph, group, i));
        const Type *inner =
            value_type(graph, block_parameter(graph, node_subgraph(graph, group), i));
        if (outer->type->kind == TYPE_TENSOR && inner->kind == TYPE_TENSOR &&
            outer->type->tensor.rank == RANK_UNKNOWN)
            outer->type = inner;
    }
}

/* A subgraph's names are its own, so some may be taken outside. */
static void rename_clashes(Graph *graph)
{
    Map taken = {0};
    for (ValueId id = 1; id < graph->values.count; id++) {
        Value *value = graph_value(graph, id);
        if (!node_block(graph, value->node) || node_output(graph, value->node, value->index) != id)
            continue;
        value->needs_name |= map_insert(&taken, value->name, strlen(value->name))->number++ > 0;
    }
    map_free(&taken);
    graph_name_values(graph);
}

void graph_ungroup(Graph *graph)
{
    IdList groups = {0};
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        if (node_subgraph(graph, node) && (node_is_fusion_group(graph, node) ||
                                           node_kind(graph, node) == PRIM_DIFFERENTIABLE_GRAPH))
            vec_push(&groups, node);
    }
    FOR_EACH (group, &groups) {
        if (!node_block(graph, *group))
            continue; /* it was in a fallback that has gone */
        if (group_guard(graph, *group))
            group_unguard(graph, *group);
        keep_input_types(graph, *group);
        group_dissolve(graph, *group);
    }
    vec_free(&groups);
    rename_clashes(graph);
}
