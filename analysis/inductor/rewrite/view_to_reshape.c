/* Every view of sizes becomes a reshape, which holds however its input comes to lie in memory.
 *
 * Inductor does this after its joint passes, which it runs on the strides from before them. Here
 * strides are kept up to date, so it comes first, and those passes take a reshape for a view. */
#include "analysis/inductor/rewrite/rewriter.h"

bool pass_view_to_reshape(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    const Operator *view = operator_named(graph->context, "aten::view");
    const Operator *reshape = operator_named(graph->context, "aten::reshape");
    FOR_EACH_NODE (node, graph, graph->root) {
        if (graph_node(graph, node)->op == view && node_input_count(graph, node) == 2 &&
            value_type(graph, node_input(graph, node, 1))->kind == TYPE_LIST)
            graph_node(graph, node)->op = reshape;
    }
    return true;
}
