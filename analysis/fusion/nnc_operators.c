#include "analysis/fusion/nnc_operators.h"

#include "analysis/fusion/legacy_rules.h"
#include "analysis/graph/effects.h"
#include "analysis/graph/name_list.h"

/* Beyond those of the legacy fuser. */
// clang-format off
static const char *const newer[] = {
    "__and__", "__lshift__", "__or__", "__rshift__", "__xor__", "_autocast_to_full_precision",
    "_autocast_to_reduced_precision", "_convolution", "batch_norm", "cat", "conv2d", "elu", "gelu",
    "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "isnan", "leaky_relu", "matmul", "mish",
    "relu6", "silu", "softplus", "to", "unsqueeze",
};
// clang-format on
static const char *const reductions[] = {"log_softmax", "softmax", "sum"};

bool nnc_lists(const Operator *op)
{
    return NAME_LIST_HAS(newer, op) || (legacy_lists(op) && !(op->flags & OP_RANDOM));
}

/* Overloads that NNC lacks, known by an argument that is there and of a kind. */
typedef enum { ANY, TENSOR, NUMBER } ArgumentKind;

static const struct {
    const char *op, *argument;
    ArgumentKind kind;
    const char *why;
} missing_forms[] = {
    {"aten::div", "rounding_mode", ANY, "NNC has no division with a rounding mode"},
    {"aten::round", "decimals", ANY, "NNC cannot round to decimals"},
    {"aten::pow", "exponent", TENSOR, "NNC takes pow only with a number for its exponent"},
    {"aten::remainder", "other", NUMBER, "NNC takes remainder only of two tensors"},
    {"aten::remainder", "self", NUMBER, "NNC takes remainder only of two tensors"},
    {"aten::clamp", "min", TENSOR, "NNC takes clamp only with numbers for its bounds"},
    {"aten::clamp", "max", TENSOR, "NNC takes clamp only with numbers for its bounds"},
    {"aten::to", "other", TENSOR, "NNC takes a cast to a dtype, but not to another tensor's"},
};

static Verdict check_form(const Graph *graph, NodeId node, const Overload *overload)
{
    const char *name = node_op_name(graph, node);
    if (overload->row->rule == RULE_REDUCE && strcmp(name, "aten::sum") != 0)
        return refuse(REASON_UNSUPPORTED_OP, "NNC has no code for this reduction", 0);
    for (int i = 0; i < COUNT_OF(missing_forms); i++) {
        if (strcmp(missing_forms[i].op, name) != 0)
            continue;
        ValueId argument = node_argument(graph, node, missing_forms[i].argument);
        ArgumentKind kind = missing_forms[i].kind;
        if (argument && (kind == ANY || (kind == TENSOR) == value_is_tensor(graph, argument)))
            return refuse(REASON_UNSUPPORTED_OP, missing_forms[i].why, argument);
    }
    return allow();
}

static Verdict refuse_operator(const Graph *graph, NodeId node)
{
    const Overload *overload = node_overload(graph, node);
    OpFlags flags = overload ? overload->row->flags : 0;
    if (node_is_foreign(graph, node))
        return refuse(REASON_SIDE_EFFECT, "it runs code that the fuser cannot see into", 0);
    if (flags & OP_LIBRARY || node_batches_products(graph, node))
        return refuse(REASON_LIBRARY_CALL, "a library kernel runs it", 0);
    if (flags & OP_VIEW)
        return refuse(REASON_UNSUPPORTED_OP, "NNC does not fuse through views", 0);
    if (overload && overload->row->rule == RULE_DROPOUT &&
        !value_is_number(graph, node_argument(graph, node, "train"), 1))
        return refuse(REASON_UNSUPPORTED_OP, "NNC has no code for dropout, training or not", 0);
    if (node_is_random(graph, node))
        return refuse(REASON_UNSUPPORTED_OP, "NNC draws no random numbers", 0);
    if (overload && overload->row->rule == RULE_REDUCE)
        return refuse(REASON_UNSUPPORTED_OP, "NNC has no code for this reduction", 0);
    return refuse(REASON_UNSUPPORTED_OP, "NNC has no code for it", 0);
}

Verdict nnc_check_operator(const Graph *graph, NodeId node, const Settings *settings)
{
    const Operator *op = graph_node(graph, node)->op;
    if (op->kind == PRIM_CONSTANT_CHUNK || op->kind == PRIM_LIST_CONSTRUCT ||
        op->kind == PRIM_TENSOR_EXPR_GROUP)
        return allow();
    ValueId written = node_written_input(graph, node);
    if (written)
        return refuse(REASON_MUTATION, "it writes to {value}", written);
    bool reduces = NAME_LIST_HAS(reductions, op);
    const Overload *overload = node_overload(graph, node);
    if (!overload || !(reduces || nnc_lists(op)) || node_output_count(graph, node) != 1 ||
        !value_is_tensor(graph, node_output(graph, node, 0)))
        return refuse_operator(graph, node);
    if (reduces && !settings->fuse_reductions)
        return (Verdict){REASON_UNSUPPORTED_OP, "NNC leaves reductions alone unless told otherwise",
                         .setting = "fuse_reductions=true"};
    FOR_EACH_INPUT (input, graph, node) {
        if (value_type(graph, input)->kind == TYPE_SCALAR)
            return refuse(REASON_NON_CONSTANT_ARGUMENT,
                          "{value} is a Scalar, and NNC must know an int from a float", input);
    }
    return check_form(graph, node, overload);
}
