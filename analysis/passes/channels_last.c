/* Convolutions run best with the channels innermost. PyTorch's own rules carry that layout on from
 * one to the next, so it is enough to convert the input of each that does not have it yet. */
#include "analysis/compile/compilation.h"
#include "analysis/eval/layout.h"
#include "analysis/graph/edit.h"
#include "ir/work.h"

enum { IMAGE_RANK = 4, CHANNELS = 1 };

static bool is_image(const Graph *graph, ValueId value)
{
    return value_is_tensor(graph, value) && value_type(graph, value)->tensor.rank == IMAGE_RANK;
}

/* A wrong answer costs only time: the library takes any layout. */
static bool passes_layout_on(const Graph *graph, NodeId node, const bool *is_converted)
{
    const Overload *overload = node_overload(graph, node);
    if (!overload || (overload->row->flags & OP_VIEW && overload->row->rule != RULE_SELF) ||
        !node_input_count(graph, node))
        return false;
    NodeId list = value_made_by(graph, node_input(graph, node, 0), PRIM_LIST_CONSTRUCT);
    FOR_EACH_INPUT (input, graph, list ? list : node) {
        if (is_image(graph, input))
            return is_converted[input] && overload->row->strides != STRIDES_CONTIGUOUS &&
                   overload->row->rule != RULE_ALONG;
    }
    return false;
}

static void convert_input(Compilation *compilation, NodeId convolution)
{
    Graph *graph = compilation->graph;
    Builder builder = builder_before(graph, convolution);
    ValueId image = node_input(graph, convolution, 0);
    node_set_input(graph, convolution, 0,
                   BUILD(builder, "aten::contiguous", value_type(graph, image), image,
                         build_int(builder, FORMAT_CHANNELS_LAST)));
    compilation_report(compilation, convolution,
                       "its input is laid out with the channels innermost");
}

bool pass_channels_last(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    if (compilation_settings(compilation)->opt_level < 3)
        return true;
    const char *obstacle = graph_observes_layout(graph)
                               ? "its input keeps its layout, since the graph asks for strides"
                           : graph_writes_tensors(graph)
                               ? "its input keeps its layout, since the graph writes to a tensor"
                               : NULL;
    bool *is_converted = NEW(bool, graph->values.count);
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        const Overload *overload = node_overload(graph, node);
        if (!node_output_count(graph, node) || !is_image(graph, node_output(graph, node, 0)))
            continue;
        const TensorType *weight = overload && overload->row->rule == RULE_CONVOLUTION
                                       ? &value_type(graph, node_input(graph, node, 1))->tensor
                                       : NULL;
        bool convolves = weight && (weight->rank == IMAGE_RANK || weight->rank == RANK_UNKNOWN) &&
                         is_image(graph, node_input(graph, node, 0));
        if (convolves && obstacle)
            compilation_report(compilation, node, obstacle);
        else if (convolves && !is_converted[node_input(graph, node, 0)])
            convert_input(compilation, node);
        const int64_t *strides = value_type(graph, node_output(graph, node, 0))->tensor.strides;
        is_converted[node_output(graph, node, 0)] = convolves ||
                                                    (strides && strides[CHANNELS] == 1) ||
                                                    passes_layout_on(graph, node, is_converted);
    }
    free(is_converted);
    return true;
}
