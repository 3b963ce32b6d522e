#include "analysis/fusion/legacy_rules.h"

#include "analysis/graph/edit.h"
#include "analysis/graph/effects.h"
#include "analysis/graph/name_list.h"

enum { ARGUMENT_LIMIT = 128 };

// clang-format off
static const char *const supported[] = {
    "_cast_Float", "abs", "acos", "add", "addcmul", "asin", "atan", "atan2", "ceil", "clamp", "cos",
    "cosh", "div", "eq", "erf", "erfc", "exp", "expm1", "floor", "fmod", "frac", "ge", "gt", "le",
    "lerp", "lgamma", "log", "log10", "log1p", "log2", "lt", "max", "min", "mul", "ne", "neg",
    "pow", "rand_like", "reciprocal", "relu", "remainder", "round", "rsqrt", "sigmoid", "sin",
    "sinh", "sqrt", "sub", "tan", "tanh", "threshold", "trunc", "type_as", "where",
};
// clang-format on
static const char *const tensors_only[] = {"atan2", "fmod", "max", "min", "remainder", "where"};

bool legacy_lists(const Operator *op)
{
    return NAME_LIST_HAS(supported, op);
}

static Verdict refuse_operator(const Graph *graph, NodeId node, const Overload *overload)
{
    OpFlags flags = overload ? overload->row->flags : 0;
    if (node_is_foreign(graph, node))
        return refuse(REASON_SIDE_EFFECT, "it runs code that the fuser cannot see into", 0);
    if (flags & OP_LIBRARY || node_batches_products(graph, node))
        return refuse(REASON_LIBRARY_CALL, "a library kernel runs it", 0);
    if (flags & OP_VIEW)
        return refuse(REASON_UNSUPPORTED_OP, "the legacy fuser does not fuse through views", 0);
    if (overload && overload->row->rule == RULE_REDUCE)
        return refuse(REASON_UNSUPPORTED_OP, "the legacy fuser has no code for reductions", 0);
    return refuse(REASON_UNSUPPORTED_OP, "the legacy fuser has no code for it", 0);
}

static bool is_later_form(const Graph *graph, NodeId node)
{
    return node_argument(graph, node, "rounding_mode") || node_argument(graph, node, "decimals") ||
           (strcmp(node_op_name(graph, node), "aten::clamp") == 0 &&
            node_input_count(graph, node) == 3 &&
            (value_is_tensor(graph, node_input(graph, node, 1)) ||
             value_is_tensor(graph, node_input(graph, node, 2))));
}

Verdict legacy_check_map(const Graph *graph, NodeId node)
{
    const Operator *op = graph_node(graph, node)->op;
    ValueId written = node_written_input(graph, node);
    if (written)
        return refuse(REASON_MUTATION, "it writes to {value}", written);
    const Overload *overload = node_overload(graph, node);
    if (!overload || !legacy_lists(op) || overload->row->rule == RULE_REDUCE ||
        node_output_count(graph, node) != 1 || !value_is_tensor(graph, node_output(graph, node, 0)))
        return refuse_operator(graph, node, overload);
    if (is_later_form(graph, node))
        return refuse(REASON_UNSUPPORTED_OP, "the legacy fuser has no code for this form of it", 0);
    FOR_EACH_INPUT (input, graph, node) {
        if (value_is_tensor(graph, input))
            continue;
        if (NAME_LIST_HAS(tensors_only, op))
            return refuse(REASON_UNSUPPORTED_OP,
                          "{value} is a number, and the legacy fuser takes this of tensors only",
                          input);
        if (value_type(graph, input)->kind != TYPE_FLOAT && !value_is_constant(graph, input))
            return refuse(REASON_NON_CONSTANT_ARGUMENT,
                          "{value} is a run-time {type}, and a legacy kernel is passed only "
                          "tensors and floats",
                          input);
    }
    return allow();
}

Verdict legacy_check_arguments(const Graph *graph, NodeId a, NodeId b)
{
    int count = node_input_count(graph, a) + node_output_count(graph, a) +
                node_input_count(graph, b) + node_output_count(graph, b);
    return count <= ARGUMENT_LIMIT
               ? allow()
               : refuse(REASON_TOO_MANY_ARGUMENTS, "one kernel would take over 128 arguments", 0);
}

Verdict legacy_check_cat(const Graph *graph, NodeId cat)
{
    const Overload *overload = node_overload(graph, cat);
    if (!overload || node_input_count(graph, cat) != 2 || node_output_count(graph, cat) != 1)
        return refuse_operator(graph, cat, overload);
    ValueId list = node_input(graph, cat, 0), dim = node_input(graph, cat, 1);
    int64_t number = 0;
    if (!value_made_by(graph, list, PRIM_LIST_CONSTRUCT))
        return refuse(REASON_NON_CONSTANT_ARGUMENT, "the length of {value} is not fixed", list);
    if (value_use_count(graph, list) != 1)
        return refuse(REASON_UNSUPPORTED_OP, "its list {value} is used elsewhere too", list);
    if (!value_constant_int(graph, dim, &number))
        return refuse(REASON_NON_CONSTANT_ARGUMENT, "its argument {value} is not a constant", dim);
    return legacy_check_arguments(graph, value_node(graph, list), 0);
}

static Verdict check_device(const Graph *graph, ValueId value, const Settings *settings)
{
    Device device = value_type(graph, value)->tensor.device;
    /* Only the profiling executor insists on knowing. The legacy one finds out at run time. */
    if (!device)
        return settings_executor(settings) == EXECUTOR_LEGACY
                   ? allow()
                   : refuse(REASON_UNPROFILED, "profiling gave no device for {value}", value);
    if (device_is_cpu(device) && !settings->cpu_fusion)
        return (Verdict){REASON_FUSION_OFF, "fusion is off on the CPU", value, 0,
                         "cpu_fusion=true"};
    if (device_is_cuda(device) && !settings->gpu_fusion)
        return (Verdict){REASON_FUSION_OFF, "fusion is off on GPUs", value, 0, "gpu_fusion=true"};
    if (!device_is_cpu(device) && !device_is_cuda(device))
        return refuse(REASON_DEVICE, "{value} is on {device}, where the fuser does not run", value);
    return allow();
}

Verdict legacy_check_devices(const Graph *graph, NodeId node, const Settings *settings)
{
    FOR_EACH_OUTPUT (output, graph, node) {
        Verdict verdict =
            value_use_count(graph, output) ? check_device(graph, output, settings) : allow();
        if (!verdict_allows(verdict))
            return verdict;
    }
    return allow();
}
