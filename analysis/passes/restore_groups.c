#include "analysis/passes/restore_groups.h"

#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/effects.h"

/* Marks a preview's FallbackGraph. It holds the graph's next_number from before the preview. */
static const char preview_mark[] = "next_name";

NodeId group_copy_for_preview(Graph *graph, NodeId group)
{
    ValueMap copies = {.keeps_names = true};
    NodeId copy = node_copy(graph, group, graph, group, &copies);
    value_map_free(&copies);
    graph_node(graph, copy)->op = operator_of(graph->context, PRIM_FALLBACK_GRAPH);
    node_set_attribute(graph, copy, preview_mark, literal_int(graph->context, graph->next_number));
    FOR_EACH_OUTPUT (output, graph, copy)
        graph_value(graph, output)->needs_name = true;
    return copy;
}

/* The group that a preview's branch keeps, or none. */
static NodeId kept_group(const Graph *graph, NodeId branch)
{
    NodeId guard = node_guard_of_branch(graph, branch);
    if (!guard || node_kind(graph, guard) != PRIM_TENSOR_EXPR_DYNAMIC_GUARD)
        return 0;
    BlockId block = node_child(graph, branch, 1);
    NodeId kept = node_next(graph, block_head(graph, block));
    bool fits = node_kind(graph, kept) == PRIM_FALLBACK_GRAPH &&
                node_int_attribute(graph, kept, preview_mark, -1) >= 0 &&
                node_next(graph, kept) == block_tail(graph, block) &&
                node_output_count(graph, kept) == node_output_count(graph, branch);
    return fits ? kept : 0;
}

static void restore(Graph *graph, NodeId branch, void *argument)
{
    IdList *unwanted = argument;
    NodeId kept = kept_group(graph, branch);
    if (!kept)
        return;
    graph->next_number = MIN(graph->next_number, node_int_attribute(graph, kept, preview_mark, 0));
    node_remove_attribute(graph, kept, preview_mark);
    graph_node(graph, kept)->op = operator_of(graph->context, PRIM_TENSOR_EXPR_GROUP);
    NodeId end = node_next(graph, kept);
    node_move_before(graph, kept, branch);
    for (int i = node_output_count(graph, branch) - 1; i >= 0; i--) {
        node_remove_input(graph, end, i);
        value_swap_definitions(graph, node_output(graph, branch, i), node_output(graph, kept, i));
    }

    NodeId guard = node_guard_of_branch(graph, branch);
    node_remove(graph, branch);
    vec_push(unwanted, guard);
    FOR_EACH_INPUT (input, graph, guard) {
        if (value_is_constant(graph, input))
            vec_push(unwanted, value_node(graph, input));
    }
}

bool pass_restore_groups(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    IdList unwanted = {0}; /* each guard, then the constants that may have been lifted for it */
    rewrite_each(graph, graph->root, restore, &unwanted);
    FOR_EACH (node, &unwanted) {
        if (node_block(graph, *node) && !node_has_uses(graph, *node))
            node_remove(graph, *node);
    }
    bool restored = unwanted.count > 0;
    vec_free(&unwanted);
    /* A preview may be taken up under a dynamic strategy. */
    return !restored || !job_is_dynamic(&compilation->job) || pass_generalise(compilation);
}
