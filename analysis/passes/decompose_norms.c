/* On CUDA, batch_norm and layer_norm become their statistics and some pointwise work, which the
 * legacy fuser can join with what follows. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"

typedef struct {
    Builder builder;
    ValueId input, one;
    const Type *type; /* the input's, without sizes */
} Norm;

static ValueId argument(const Norm *norm, const char *name)
{
    return node_argument(norm->builder.graph, norm->builder.origin, name);
}

static const Type *with_rank(const Norm *norm, int rank)
{
    TensorType type = norm->type->tensor;
    type.rank = rank;
    return type_coarse(norm->builder.graph->context, &type);
}

/* A batch_norm's vectors run along dimension 1, so they are padded to broadcast. */
static ValueId operand(const Norm *norm, const char *name)
{
    const Graph *graph = norm->builder.graph;
    ValueId vector = argument(norm, name);
    if (node_kind(graph, norm->builder.origin) != ATEN_BATCH_NORM)
        return vector;
    for (int rank = 2; rank < norm->type->tensor.rank; rank++)
        vector = BUILD(norm->builder, "aten::unsqueeze", with_rank(norm, rank), vector, norm->one);
    return vector;
}

static ValueId standardise(const Norm *norm, ValueId mean, ValueId variance, int rank)
{
    Builder builder = norm->builder;
    const Type *type = with_rank(norm, rank);
    ValueId padded = BUILD(builder, "aten::add", type, variance, argument(norm, "eps"), norm->one);
    ValueId deviation = BUILD(builder, "aten::sqrt", type, padded);
    ValueId scale = BUILD(builder, "aten::reciprocal", type, deviation);
    ValueId centred = BUILD(builder, "aten::sub", norm->type, norm->input, mean, norm->one);
    return BUILD(builder, "aten::mul", norm->type, centred, scale);
}

static ValueId standardise_batch(const Norm *norm)
{
    ValueId mean = operand(norm, "running_mean");
    return standardise(norm, mean, operand(norm, "running_var"), norm->type->tensor.rank - 1);
}

static ValueId standardise_layer(const Norm *norm, int count)
{
    Builder builder = norm->builder;
    Context *context = builder.graph->context;
    Datum last = datum_new_list(&context->arena, DATUM_LIST, count);
    for (int i = 0; i < count; i++)
        last.list->items[i] = datum_int(i - count);
    ValueId dims = build_constant(builder, last, type_list(context, type_basic(context, TYPE_INT)));
    ValueId yes = build_constant(builder, datum_bool(true), NULL);
    ValueId no = build_constant(builder, datum_bool(false), NULL);
    ValueId none = build_constant(builder, datum_none(), NULL);
    ValueId mean = BUILD(builder, "aten::mean", norm->type, norm->input, dims, yes, none);
    ValueId variance = BUILD(builder, "aten::var", norm->type, norm->input, dims, no, yes);
    return standardise(norm, mean, variance, norm->type->tensor.rank);
}

/* An optional whose presence is settled only at run time keeps the operator whole. */
static bool is_settled(const Norm *norm, const char *name)
{
    return argument(norm, name) &&
           value_type(norm->builder.graph, argument(norm, name))->kind != TYPE_OPTIONAL;
}

static bool is_given(const Norm *norm, const char *name)
{
    return value_is_tensor(norm->builder.graph, argument(norm, name));
}

static bool uses_running_statistics(const Norm *norm)
{
    return value_is_number(norm->builder.graph, argument(norm, "training"), 0) &&
           is_given(norm, "running_mean") && is_given(norm, "running_var") &&
           norm->type->tensor.rank >= 2;
}

static void visit(Graph *graph, NodeId node, void *state)
{
    (void)state;
    OpKind kind = node_kind(graph, node);
    if ((kind != ATEN_BATCH_NORM && kind != ATEN_LAYER_NORM) || !node_overload(graph, node) ||
        node_output_count(graph, node) != 1)
        return;
    Norm norm = {builder_before(graph, node), node_input(graph, node, 0)};
    norm.type = type_coarse(graph->context, &value_type(graph, norm.input)->tensor);
    int count = kind == ATEN_LAYER_NORM ? value_list_length(graph, node_input(graph, node, 1)) : 0;
    if (!device_is_cuda(norm.type->tensor.device) || !is_settled(&norm, "weight") ||
        !is_settled(&norm, "bias") || !argument(&norm, "eps") ||
        !(kind == ATEN_LAYER_NORM ? count > 0 : uses_running_statistics(&norm)))
        return;
    norm.one = build_int(norm.builder, 1);
    ValueId result = count ? standardise_layer(&norm, count) : standardise_batch(&norm);
    if (is_given(&norm, "weight"))
        result = BUILD(norm.builder, "aten::mul", norm.type, result, operand(&norm, "weight"));
    if (is_given(&norm, "bias"))
        result =
            BUILD(norm.builder, "aten::add", norm.type, result, operand(&norm, "bias"), norm.one);
    graph_value(graph, node_output(graph, node, 0))->type = norm.type;
    value_swap_definitions(graph, result, node_output(graph, node, 0));
    node_remove(graph, node);
}

bool pass_decompose_norms(Compilation *compilation)
{
    rewrite_each(compilation->graph, compilation->graph->root, visit, NULL);
    return true;
}
