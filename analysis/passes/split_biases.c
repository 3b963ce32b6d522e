/* cuDNN's convolutions add no bias, so on a GPU that is a launch and a pass over the result. As an
 * operator of its own, it fuses with what follows. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"

static void visit(Graph *graph, NodeId node, void *compilation)
{
    const Overload *overload = node_overload(graph, node);
    if (!overload || overload->row->lowering != LOWER_CONVOLUTION || overload->written >= 0 ||
        node_output_count(graph, node) != 1)
        return;
    ValueId bias = node_argument(graph, node, "bias"), result = node_output(graph, node, 0);
    const Type *type = value_type(graph, result);
    if (!bias || !value_is_tensor(graph, bias) || !device_is_cuda(type->tensor.device))
        return;
    /* A wrong bias has to stay, to be refused. */
    const TensorType *row = &value_type(graph, bias)->tensor;
    int spatial = value_type(graph, node_input(graph, node, 1))->tensor.rank - 2;
    if (spatial < 1 || row->rank != 1 || row->dtype != type->tensor.dtype || !row->sizes ||
        !type->tensor.sizes || row->sizes[0] != type->tensor.sizes[type->tensor.rank - spatial - 1])
        return;
    Builder builder = builder_before(graph, node);
    ValueMap copies = {0};
    NodeId bare = node_copy(graph, node, graph, node, &copies);
    value_map_free(&copies);
    node_set_input(graph, bare, overload_find(overload, "bias"),
                   build_constant(builder_before(graph, bare), datum_none(), NULL));
    for (int i = 1; i <= spatial; i++)
        bias = BUILD(builder, "aten::unsqueeze", type_basic(graph->context, TYPE_TENSOR), bias,
                     build_int(builder, i));
    result =
        BUILD(builder, "aten::add", type, node_output(graph, bare, 0), bias, build_int(builder, 1));
    compilation_report(compilation, node, "its bias is added by the kernel after it");
    node_hand_over(graph, node, &result, 1);
}

bool pass_split_biases(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    int count = graph->nodes.count;
    if (compilation_settings(compilation)->opt_level > 0)
        rewrite_each(graph, graph->root, visit, compilation);
    return graph->nodes.count == count || pass_infer_types(compilation);
}
