/* A batch norm that goes by its running statistics is x * scale + shift, both of which come from
 * weights. After a small convolution, the two go into that convolution's own weight and bias. A
 * large weight is not worth a second copy, and a narrow one would be rounded again. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/weights.h"
#include "ir/work.h"

/* In kernels, whatever their size: Winograd's guard lets more by once a filter has its scale. */
enum { FOLDED_LIMIT = 1 << 16 };

typedef struct {
    Compilation *compilation;
    const bool *is_weight;
    bool has_writes;
    Builder builder;
    const Type *tensor;
} Folder;

/* The argument if it is a tensor, or else none. */
static ValueId given(const Graph *graph, NodeId node, const char *name)
{
    ValueId value = node_argument(graph, node, name);
    return value && value_is_tensor(graph, value) ? value : 0;
}

/* The same, as a Float if it is narrow. */
static ValueId widened(const Folder *folder, NodeId node, const char *name)
{
    const Graph *graph = folder->builder.graph;
    ValueId value = given(graph, node, name);
    return value && dtype_is_narrow(value_type(graph, node_output(graph, node, 0))->tensor.dtype)
               ? build_cast(folder->builder, value, DTYPE_FLOAT)
               : value;
}

static bool takes_only_weights(const Folder *folder, NodeId node, Dtype dtype)
{
    const Graph *graph = folder->compilation->graph;
    for (int i = 1; i < node_input_count(graph, node); i++) {
        const Type *type = value_type(graph, node_input(graph, node, i));
        if (!folder->is_weight[node_input(graph, node, i)] || type->kind == TYPE_OPTIONAL ||
            (type->tensor.dtype && type->tensor.dtype != dtype &&
             !(dtype_is_narrow(dtype) && type->tensor.dtype == DTYPE_FLOAT)))
            return false;
    }
    return true;
}

/* As a column, with `ones` dimensions of size 1 after its own. */
static ValueId stand_up(const Folder *folder, ValueId vector, int ones)
{
    int64_t sizes[RANK_LIMIT] = {-1};
    for (int i = 1; i <= ones; i++)
        sizes[i] = 1;
    return BUILD(folder->builder, "aten::reshape", folder->tensor, vector,
                 build_int_list(folder->builder, sizes, ones + 1));
}

static ValueId build_scale(const Folder *folder, const Graph *graph, NodeId norm)
{
    Builder builder = folder->builder;
    ValueId variance =
        BUILD(builder, "aten::add", folder->tensor, widened(folder, norm, "running_var"),
              node_argument(graph, norm, "eps"), build_int(builder, 1));
    ValueId scale = BUILD(builder, "aten::rsqrt", folder->tensor, variance);
    return given(graph, norm, "weight")
               ? BUILD(builder, "aten::mul", folder->tensor, scale, widened(folder, norm, "weight"))
               : scale;
}

/* What the norm makes of an input that is `bias`, or zero if there is none. */
static ValueId build_shift(const Folder *folder, const Graph *graph, NodeId norm, ValueId scale,
                           ValueId bias)
{
    Builder builder = folder->builder;
    ValueId mean = widened(folder, norm, "running_mean");
    ValueId centred =
        bias ? BUILD(builder, "aten::sub", folder->tensor, bias, mean, build_int(builder, 1))
             : BUILD(builder, "aten::neg", folder->tensor, mean);
    ValueId shift = BUILD(builder, "aten::mul", folder->tensor, centred, scale);
    return given(graph, norm, "bias") ? BUILD(builder, "aten::add", folder->tensor, shift,
                                              widened(folder, norm, "bias"), build_int(builder, 1))
                                      : shift;
}

/* The plain convolution that only this norm reads, or none. It will move to where the norm is. */
static NodeId convolution_before(const Folder *folder, const Graph *graph, NodeId norm)
{
    ValueId input = node_input(graph, norm, 0);
    NodeId node = value_node(graph, input);
    const Overload *overload = node_overload(graph, node);
    if (!overload || overload->row->rule != RULE_CONVOLUTION || value_use_count(graph, input) > 1 ||
        folder->has_writes || node_block(graph, node) != node_block(graph, norm) ||
        !node_argument(graph, node, "bias") ||
        (overload_find(overload, "output_padding") >= 0 &&
         !node_argument(graph, node, "transposed")))
        return 0;
    const TensorType *type = &value_type(graph, input)->tensor;
    ValueId transposed = node_argument(graph, node, "transposed");
    const TensorType *weight = &value_type(graph, node_input(graph, node, 1))->tensor;
    bool is_batched = weight->rank == type->rank || weight->rank == RANK_UNKNOWN;
    double count = 1;
    for (int d = 0; weight->sizes && d < MIN(weight->rank, 2); d++)
        count *= (double)weight->sizes[d];
    return is_batched && count <= FOLDED_LIMIT && !dtype_is_narrow(type->dtype) &&
                   takes_only_weights(folder, node, type->dtype) &&
                   (!transposed || value_is_number(graph, transposed, 0))
               ? node
               : 0;
}

static const char *why_it_stays(const Folder *folder, const Graph *graph, NodeId norm,
                                const TensorType *type)
{
    if (!value_is_number(graph, node_argument(graph, norm, "training"), 0) ||
        !given(graph, norm, "running_mean") || !given(graph, norm, "running_var"))
        return "it stays, since it may go by the statistics of the batch";
    if ((type->dtype != DTYPE_FLOAT && type->dtype != DTYPE_DOUBLE &&
         !dtype_is_narrow(type->dtype)) ||
        type->rank < 2)
        return "it stays, since its result is not known to be of reals";
    if (!takes_only_weights(folder, norm, type->dtype))
        return "it stays, since its parameters are not all fixed weights of its own dtype";
    return NULL;
}

static void visit(Graph *graph, NodeId norm, void *state)
{
    Folder *folder = state;
    const Overload *overload = node_overload(graph, norm);
    if (!overload || node_kind(graph, norm) != ATEN_BATCH_NORM || overload->written >= 0 ||
        node_output_count(graph, norm) != 1)
        return;
    TensorType type = value_type(graph, node_output(graph, norm, 0))->tensor;
    const char *obstacle = why_it_stays(folder, graph, norm, &type);
    if (obstacle) {
        compilation_report(folder->compilation, norm, obstacle);
        return;
    }
    Builder builder = folder->builder = builder_before(graph, norm);
    NodeId convolution = convolution_before(folder, graph, norm);
    ValueId scale = build_scale(folder, graph, norm), result = node_input(graph, norm, 0);
    ValueId shift = build_shift(folder, graph, norm, scale,
                                convolution ? given(graph, convolution, "bias") : 0);
    if (convolution) {
        node_set_input(graph, convolution, 1,
                       BUILD(builder, "aten::mul", folder->tensor,
                             node_input(graph, convolution, 1),
                             stand_up(folder, scale, type.rank - 1)));
        node_set_input(graph, convolution, 2, shift);
        node_move_before(graph, convolution, norm);
    } else {
        result = BUILD(builder, "aten::mul",
                       dtype_is_narrow(type.dtype) ? folder->tensor : value_type(graph, result),
                       result, stand_up(folder, scale, type.rank - 2));
        result = BUILD(builder, "aten::add", folder->tensor, result,
                       stand_up(folder, shift, type.rank - 2), build_int(builder, 1));
        result = dtype_is_narrow(type.dtype) ? build_cast(builder, result, type.dtype) : result;
    }
    compilation_report(folder->compilation, norm,
                       convolution ? "it is folded into the convolution before it"
                                   : "it becomes a scale and a shift, which are computed once");
    node_hand_over(graph, norm, &result, 1);
}

bool pass_fold_batch_norm(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    if (!settings_freeze(compilation_settings(compilation)))
        return true;
    bool *is_weight = weights_find(graph);
    Folder folder = {compilation, is_weight, graph_writes_tensors(graph),
                     .tensor = type_basic(graph->context, TYPE_TENSOR)};
    rewrite_each(graph, graph->root, visit, &folder);
    free(is_weight);
    return true;
}
