/* Operators that are better said with others, which kernels and the library can take. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/effects.h"
#include "analysis/passes/split.h"

static ValueId skip_dropout(Builder builder, const Overload *overload)
{
    return overload->row->rule == RULE_DROPOUT && !node_is_random(builder.graph, builder.origin)
               ? split_argument(builder, "self")
               : 0;
}

static bool is_one(Builder builder, ValueId factor)
{
    return !factor || value_is_number(builder.graph, factor, 1);
}

/* The library adds a row of biases by itself. Anything more is left to an epilogue. */
static ValueId split_added_product(Builder builder, const Overload *overload)
{
    const Graph *graph = builder.graph;
    if (!overload_is(overload, "addmm") && !overload_is(overload, "baddbmm"))
        return 0;
    ValueId added = split_argument(builder, "self"), alpha = split_argument(builder, "alpha"),
            beta = split_argument(builder, "beta");
    const TensorType *type = &value_type(graph, added)->tensor;
    if (type->dtype != DTYPE_FLOAT || (beta && !value_is_constant(graph, beta)) ||
        (type->rank <= 1 && is_one(builder, alpha) && is_one(builder, beta)))
        return 0;
    ValueId product = BUILD_TENSOR(builder, "aten::matmul", split_argument(builder, "left"),
                                   split_argument(builder, "right"));
    if (!is_one(builder, alpha))
        product = BUILD_TENSOR(builder, "aten::mul", product, alpha);
    if (beta && value_is_number(graph, beta, 0))
        return product;
    return BUILD_TENSOR(builder, "aten::add", product, added, beta ? beta : build_int(builder, 1));
}

static bool is_narrow_real(const Graph *graph, ValueId value)
{
    const TensorType *type = &value_type(graph, value)->tensor;
    return value_is_tensor(graph, value) &&
           (type->dtype == DTYPE_HALF || type->dtype == DTYPE_BFLOAT16);
}

/* The libraries take only Floats. Freezing then converts the weights once. */
static ValueId widen_product(Builder builder, const Overload *overload)
{
    Graph *graph = builder.graph;
    NodeId node = builder.origin;
    if (overload_work(overload) != WORK_PRODUCT ||
        !is_narrow_real(graph, node_output(graph, node, 0)))
        return 0;
    ValueId inputs[PARAMETER_LIMIT + 1] = {0};
    for (int i = 0; i < node_input_count(graph, node); i++) {
        inputs[i] = node_input(graph, node, i);
        if (value_is_tensor(graph, inputs[i]) &&
            value_type(graph, inputs[i])->tensor.dtype != DTYPE_BOOL)
            inputs[i] = build_cast(builder, inputs[i], DTYPE_FLOAT);
    }
    ValueId wide = build_op(builder, node_op_name(graph, node),
                            type_basic(graph->context, TYPE_TENSOR), inputs);
    return build_cast(builder, wide, value_type(graph, node_output(graph, node, 0))->tensor.dtype);
}

/* Core ATen's norms also give what a backward pass needs. The plain ones have kernels, and fold. */
static ValueId drop_statistics(Builder builder, const Overload *overload)
{
    const Graph *graph = builder.graph;
    if (overload->row->rule != RULE_NORMALIZE_SAVING || split_argument(builder, "normalized_shape"))
        return 0;
    for (int i = 1; i < overload->result_count; i++) {
        if (value_use_count(graph, node_output(graph, builder.origin, i)))
            return 0;
    }
    ValueId self = split_argument(builder, "self"), weight = split_argument(builder, "weight"),
            bias = split_argument(builder, "bias"), eps = split_argument(builder, "eps"),
            groups = split_argument(builder, "num_groups");
    if (groups)
        return BUILD_TENSOR(builder, "aten::group_norm", self, groups, weight, bias, eps);
    ValueId no = build_constant(builder, datum_bool(false), NULL);
    ValueId training = split_argument(builder, "training");
    return BUILD_TENSOR(builder, "aten::batch_norm", self, weight, bias,
                        split_argument(builder, "running_mean"),
                        split_argument(builder, "running_var"), training ? training : no,
                        split_argument(builder, "momentum"), eps, no);
}

/* Whether it is the norm `name`, going by its input's statistics and tracking none. */
static bool measures_input(Builder builder, const Overload *overload, const char *name,
                           const char *flag)
{
    const Graph *graph = builder.graph;
    return overload_is(overload, name) &&
           value_is_number(graph, split_argument(builder, flag), 1) &&
           value_type(graph, split_argument(builder, "running_mean"))->kind == TYPE_NONE;
}

static ValueId normalize_channels(Builder builder, ValueId tensor)
{
    return BUILD_TENSOR(builder, "aten::group_norm", tensor, build_size(builder, tensor, 1),
                        split_argument(builder, "weight"), split_argument(builder, "bias"),
                        split_argument(builder, "eps"));
}

static ValueId regroup_instance_norm(Builder builder, const Overload *overload)
{
    return measures_input(builder, overload, "instance_norm", "use_input_stats")
               ? normalize_channels(builder, split_argument(builder, "self"))
               : 0;
}

/* Weight standardisation is written so. The batch is moved in among the pixels of one image. */
static ValueId regroup_batch_norm(Builder builder, const Overload *overload)
{
    if (!measures_input(builder, overload, "batch_norm", "training"))
        return 0;
    ValueId image = build_transpose(
        builder, build_unsqueeze(builder, split_argument(builder, "self"), 2), 0, 2);
    image = build_transpose(builder, normalize_channels(builder, image), 0, 2);
    image = BUILD_TENSOR(builder, "aten::squeeze", image, build_int(builder, 2));
    return BUILD_TENSOR(builder, "aten::contiguous", image);
}

static const struct {
    Splitter *split;
    const char *remark;
    bool keeps_layout;
} rules[] = {
    {skip_dropout, "it is dropped, since it does nothing outside training", true},
    {split_added_product, "it is split into a product and an epilogue", true},
    {widen_product, "it is done in Float, which is what the library takes", true},
    {drop_statistics, "it becomes the plain norm, since nothing reads its statistics", true},
    {regroup_instance_norm, "it becomes a group norm with a group for each channel"},
    {regroup_batch_norm, "it becomes a group norm over the whole batch"},
    {split_einsum, "it is spelled out as products of views"},
    {split_multi_head, "it is split into linear layers and attention"},
    {split_encoder_layer, "it is split into linear layers, attention and layer norms"},
    {split_recurrent, "it becomes a loop over the steps of the sequence"},
};

typedef struct {
    Compilation *compilation;
    bool keeps_layouts;
} Splitting;

static void visit(Graph *graph, NodeId node, void *state)
{
    const Splitting *splitting = state;
    const Overload *overload = node_overload(graph, node);
    if (!overload || overload->written >= 0 ||
        node_output_count(graph, node) != overload->result_count)
        return;
    for (int i = 0; i < COUNT_OF(rules); i++) {
        if (splitting->keeps_layouts && !rules[i].keeps_layout)
            continue;
        ValueId replacement = rules[i].split(builder_before(graph, node), overload);
        if (replacement) {
            compilation_report(splitting->compilation, node, rules[i].remark);
            node_hand_over(graph, node, replacement);
            return;
        }
    }
}

bool pass_split_composites(Compilation *compilation)
{
    Aliases aliases;
    aliases_analyse(&aliases, compilation->graph, ALIASES_ACTUAL);
    Splitting splitting = {compilation, alias_writes_hang_on_layout(&aliases)};
    aliases_free(&aliases);
    rewrite_each(compilation->graph, compilation->graph->root, visit, &splitting);
    return true;
}
