/* Operators that are better said with others, which kernels and the library can take. */
#include "analysis/compilation.h"
#include "analysis/effects.h"
#include "analysis/passes/shared.h"
#include "ir/form.h"

/* Each rule builds the value that is to stand for a node's result, or gives none. */
typedef ValueId Splitter(Builder builder, const Overload *overload);

static ValueId argument(Builder builder, const char *name)
{
    return node_argument(builder.graph, builder.origin, name);
}

static const Type *any_tensor(Builder builder)
{
    return type_basic(builder.graph->context, TYPE_TENSOR);
}

static ValueId skip_dropout(Builder builder, const Overload *overload)
{
    return overload->row->rule == RULE_DROPOUT && !node_is_random(builder.graph, builder.origin)
               ? argument(builder, "self")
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
    ValueId added = argument(builder, "self"), alpha = argument(builder, "alpha"),
            beta = argument(builder, "beta");
    const TensorType *type = &value_type(graph, added)->tensor;
    if (type->dtype != DTYPE_FLOAT || (beta && !value_is_constant(graph, beta)) ||
        (type->rank <= 1 && is_one(builder, alpha) && is_one(builder, beta)))
        return 0;
    ValueId product = BUILD(builder, "aten::matmul", any_tensor(builder), argument(builder, "left"),
                            argument(builder, "right"));
    if (!is_one(builder, alpha))
        product = BUILD(builder, "aten::mul", any_tensor(builder), product, alpha);
    if (beta && value_is_number(graph, beta, 0))
        return product;
    return BUILD(builder, "aten::add", any_tensor(builder), product, added,
                 beta ? beta : build_int(builder, 1));
}

static bool is_narrow_real(const Graph *graph, ValueId value)
{
    const TensorType *type = &value_type(graph, value)->tensor;
    return value_is_tensor(graph, value) &&
           (type->dtype == DTYPE_HALF || type->dtype == DTYPE_BFLOAT16) &&
           device_is_cpu(type->device);
}

/* On the CPU the library takes only Floats. Freezing then converts the weights once. */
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
    ValueId wide = build_op(builder, node_op_name(graph, node), any_tensor(builder), inputs);
    return build_cast(builder, wide, value_type(graph, node_output(graph, node, 0))->tensor.dtype);
}

static ValueId regroup_instance_norm(Builder builder, const Overload *overload)
{
    const Graph *graph = builder.graph;
    if (!overload_is(overload, "instance_norm") ||
        !value_is_number(graph, argument(builder, "use_input_stats"), 1) ||
        value_type(graph, argument(builder, "running_mean"))->kind != TYPE_NONE)
        return 0;
    ValueId self = argument(builder, "self");
    ValueId channels = BUILD(builder, "aten::size", type_basic(graph->context, TYPE_INT), self,
                             build_int(builder, 1));
    return BUILD(builder, "aten::group_norm", any_tensor(builder), self, channels,
                 argument(builder, "weight"), argument(builder, "bias"), argument(builder, "eps"));
}

static const struct {
    Splitter *split;
    const char *remark;
} rules[] = {
    {skip_dropout, "it is dropped, since it does nothing outside training"},
    {split_added_product, "it is split into a product and an epilogue"},
    {widen_product, "it is done in Float, which is what the library takes"},
    {regroup_instance_norm, "it becomes a group norm with a group for each channel"},
};

static void visit(Graph *graph, NodeId node, void *compilation)
{
    const Overload *overload = node_overload(graph, node);
    if (!overload || overload->written >= 0 || node_output_count(graph, node) != 1)
        return;
    for (int i = 0; i < COUNT_OF(rules); i++) {
        ValueId replacement = rules[i].split(builder_before(graph, node), overload);
        if (replacement) {
            compilation_report(compilation, node, rules[i].remark);
            node_hand_over(graph, node, replacement);
            return;
        }
    }
}

bool pass_split_composites(Compilation *compilation)
{
    rewrite_each(compilation->graph, compilation->graph->root, visit, compilation);
    return true;
}
