/* Marks what hangs only on weights, to be computed at the first call and kept, and the products
 * whose weight the library may pack. A dump has no data, so the folding itself is left to the run.
 */
#include "analysis/compile/compilation.h"
#include "analysis/graph/effects.h"
#include "analysis/graph/weights.h"
#include "ir/work.h"

static void mark(Compilation *compilation, NodeId node, const char *name, const char *remark)
{
    node_set_attribute(compilation->graph, node, name, literal_int(compilation->graph->context, 1));
    compilation_report(compilation, node, remark);
}

bool pass_freeze(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    if (!settings_freeze(compilation_settings(compilation)))
        return true;
    bool *is_weight = weights_find(graph);
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        const Overload *overload = node_overload(graph, node);
        if (!overload || !node_is_tensor_operator(graph, node))
            continue;
        ValueId weight = overload->row->rule == RULE_MATMUL
                             ? node_input(graph, node, overload_first_factor(overload) + 1)
                             : node_argument(graph, node, "weight");
        if (is_weight[node_output(graph, node, 0)] &&
            (!(overload->row->flags & OP_VIEW) || overload_work(overload)))
            mark(compilation, node, "frozen", "its work on weights alone is done once");
        else if (overload_work(overload) == WORK_PRODUCT && weight && is_weight[weight] &&
                 value_type(graph, weight)->tensor.dtype != DTYPE_CHAR)
            mark(compilation, node, "packed", "its weight is packed once for the library");
    }
    free(is_weight);
    return true;
}
