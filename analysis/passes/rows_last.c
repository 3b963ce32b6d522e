/* Pointwise work keeps the layout of its first operand. So a residual stream that starts as the
 * transposed result of a convolution stays transposed, and every product that is added to it and
 * every norm that reads it has to turn it round. It is laid out by rows once instead. */
#include "analysis/compile/compilation.h"
#include "analysis/eval/layout.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/effects.h"

static bool has_rows_apart(const Graph *graph, ValueId value)
{
    const TensorType *type = &value_type(graph, value)->tensor;
    return type_is_complete(value_type(graph, value)) && type->rank > 1 &&
           type->sizes[type->rank - 1] > 1 && type->strides[type->rank - 1] > 1;
}

static bool is_pointwise(const Graph *graph, NodeId node)
{
    const Overload *overload = node_overload(graph, node);
    return overload && overload->row->rule == RULE_POINTWISE;
}

/* Whether it is the first operand of pointwise work, whose result then has its layout. */
static bool is_carried_on(const Graph *graph, ValueId value)
{
    FOR_EACH_USE (use, graph, value) {
        if (use_index(graph, use) == 0 && is_pointwise(graph, use_user(graph, use)))
            return true;
    }
    return false;
}

static void lay_out(Compilation *compilation, NodeId norm)
{
    Graph *graph = compilation->graph;
    ValueId stream = node_input(graph, norm, 0);
    Builder builder = builder_before(graph, norm);
    ValueId rows = BUILD(builder, "aten::contiguous", type_basic(graph->context, TYPE_TENSOR),
                         stream, build_int(builder, FORMAT_CONTIGUOUS));
    FOR_EACH_USE (use, graph, stream) {
        NodeId user = use_user(graph, use);
        if (user == norm || (node_block(graph, user) == node_block(graph, norm) &&
                             node_is_before(graph, norm, user) && is_pointwise(graph, user)))
            use_set_value(graph, use, rows);
    }
    compilation_report(compilation, norm,
                       "its input is laid out by rows, for the sums after it too");
}

bool pass_rows_last(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    if (compilation_settings(compilation)->opt_level < 3 || graph_observes_layout(graph) ||
        graph_writes_tensors(graph))
        return true;
    bool *is_mended = NEW(bool, graph->values.count);
    int count = graph->values.count;
    FOR_EACH_NODE (node, graph, graph->root) {
        const Overload *overload = node_overload(graph, node);
        ValueId input = overload && node_input_count(graph, node) ? node_input(graph, node, 0) : 0;
        if (input && is_pointwise(graph, node))
            is_mended[node_output(graph, node, 0)] = input >= count || is_mended[input];
        else if (input && input < count && !is_mended[input] &&
                 overload->row->lowering == LOWER_LAYER_NORM && has_rows_apart(graph, input) &&
                 is_carried_on(graph, input))
            lay_out(compilation, node);
    }
    free(is_mended);
    return true;
}
