/* A branch whose blocks are empty only picks one of two values. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"

static void visit(Graph *graph, NodeId node, void *state)
{
    (void)state;
    if (node_kind(graph, node) != PRIM_IF || node_output_count(graph, node) != 1)
        return;
    FOR_EACH_BLOCK (block, graph, node) {
        if (node_next(graph, block_head(graph, block)) != block_tail(graph, block))
            return;
    }
    ValueId result = node_output(graph, node, 0);
    ValueId picked =
        BUILD(builder_before(graph, node), "prim::IfThenElse", value_type(graph, result),
              node_input(graph, node, 0), block_result(graph, node_child(graph, node, 0), 0),
              block_result(graph, node_child(graph, node, 1), 0));
    value_swap_definitions(graph, result, picked);
    node_remove(graph, node);
}

bool pass_if_then_else(Compilation *compilation)
{
    rewrite_each(compilation->graph, compilation->graph->root, visit, NULL);
    return true;
}
