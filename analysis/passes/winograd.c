/* Marks the convolutions, and the gradients of their weights, that may take Winograd's method.
 * codegen/loops/method.c judges if it pays. */
#include "analysis/compile/compilation.h"
#include "ir/build.h"
#include "ir/work.h"

static bool has_small_square_kernel(const Graph *graph, NodeId node)
{
    const Overload *overload = node_overload(graph, node);
    bool is_gradient = overload && overload->row->lowering == LOWER_WEIGHT_GRADIENT;
    if (!overload || (overload->row->lowering != LOWER_CONVOLUTION && !is_gradient))
        return false;
    const TensorType *weight =
        &value_type(graph, node_input(graph, node, is_gradient ? 2 : 1))->tensor;
    return weight->rank == 4 && weight->sizes && weight->sizes[1] > 1 && weight->sizes[2] == 3 &&
           weight->sizes[3] == 3;
}

bool pass_winograd(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    const Settings *settings = compilation_settings(compilation);
    if (!settings->winograd || settings->opt_level < 3)
        return true;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        if (has_small_square_kernel(graph, node)) {
            node_set_attribute(graph, node, "winograd", literal_int(graph->context, 1));
            compilation_report(compilation, node,
                               "it may use Winograd's method, which takes fewer products");
        }
    }
    return true;
}
