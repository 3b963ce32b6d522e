/* The gaps are as much a part of the model as the rules: an operator with no row here gives a plain
 * Tensor, as does all that depends on it, and on such tensors the legacy fuser asks no questions.
 */
#include "analysis/passes/coarse_rules.h"

#include "analysis/graph/edit.h"
#include "analysis/graph/name_list.h"

// clang-format off
static const char *const like_first[] = {
    "_convolution", "abs", "acos", "adaptive_avg_pool1d", "adaptive_avg_pool2d",
    "adaptive_avg_pool3d", "alias", "alpha_dropout", "asin", "atan", "avg_pool1d", "avg_pool2d",
    "avg_pool3d", "batch_norm", "bmm", "ceil", "celu", "clamp", "clamp_max", "clamp_min", "clone",
    "contiguous", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d",
    "conv_transpose3d", "convolution", "cos", "cosh", "cumprod", "cumsum", "detach", "digamma",
    "dropout", "elu", "erf", "erfc", "erfinv", "exp", "expm1", "feature_dropout", "flip", "floor",
    "frac", "gather", "gelu", "glu", "hardshrink", "hardtanh", "index_select", "leaky_relu", "lgamma",
    "log", "log10", "log1p", "log2", "log_sigmoid", "log_softmax", "max_pool1d", "max_pool2d",
    "max_pool3d", "mm", "narrow", "neg", "ones_like", "permute", "prelu", "rand_like", "randn_like",
    "reciprocal", "reflection_pad1d", "reflection_pad2d", "relu", "replication_pad1d",
    "replication_pad2d", "round", "rsqrt", "selu", "sigmoid", "sign", "sin", "sinh", "slice",
    "softmax", "softplus", "softshrink", "sqrt", "t", "tan", "tanh", "threshold", "transpose",
    "tril", "triu", "trunc", "zeros_like",
};
static const char *const broadcasting[] = {
    "__and__", "__lshift__", "__or__", "__rshift__", "__xor__", "add", "addcdiv", "addcmul",
    "addmm", "atan2", "div", "fmod", "lerp", "max", "min", "mul", "pow", "remainder", "sub", "where",
};
// clang-format on
static const char *const comparing[] = {"eq", "ge", "gt", "le", "lt", "ne"};
static const char *const reducing[] = {"all", "any",  "argmax", "argmin", "max", "mean",
                                       "min", "norm", "prod",   "std",    "sum", "var"};
static const char *const shaped_by_list[] = {"expand", "repeat", "reshape", "view"};
static const char *const shaped_by_other[] = {"expand_as", "reshape_as", "view_as"};

typedef struct {
    const Graph *graph;
    const Type *const *known;
    NodeId node;
    TensorType result; /* starts as the first tensor's type */
} Query;

static bool is_named(const Query *query, const char *name)
{
    return strcmp(node_op_name(query->graph, query->node), name) == 0;
}

static ValueId argument(const Query *query, const char *name)
{
    return node_argument(query->graph, query->node, name);
}

static const TensorType *second_tensor(const Query *query)
{
    const Type *type = query->known[node_input(query->graph, query->node, 1)];
    return type ? &type->tensor : NULL;
}

/* The weaker operands, 0-dim tensors and then numbers, count only if they are of a higher class. */
static Dtype outweigh(Dtype strong, Dtype weak)
{
    return !strong || (weak && dtype_class(weak) > dtype_class(strong)) ? weak : strong;
}

static bool broadcast(Query *query)
{
    Dtype dimensioned = 0, zero_dim = 0, number = 0;
    ValueId condition = argument(query, "condition"), alpha = argument(query, "alpha");
    FOR_EACH_INPUT (input, query->graph, query->node) {
        if (input != alpha && value_type(query->graph, input)->kind == TYPE_FLOAT)
            number = DTYPE_FLOAT;
        if (!value_is_tensor(query->graph, input))
            continue;
        if (!query->known[input])
            return false;
        const TensorType *type = &query->known[input]->tensor;
        Dtype *dtype = type->rank ? &dimensioned : &zero_dim;
        *dtype = input == condition ? *dtype : dtype_promote(*dtype, type->dtype);
        if (type->rank && device_is_cpu(query->result.device))
            query->result.device = type->device;
        query->result.rank = MAX(query->result.rank, type->rank);
    }
    query->result.dtype = outweigh(outweigh(dimensioned, zero_dim), number);
    return true;
}

/* It follows a reduction of everything, or along one dimension, but none along a list. */
static bool reduce(Query *query, int index)
{
    ValueId dim = argument(query, "dim");
    int64_t keeps = 0;
    if (dim && (value_type(query->graph, dim)->kind == TYPE_LIST ||
                !value_constant_int(query->graph, argument(query, "keepdim"), &keeps)))
        return false;
    bool along = dim && value_type(query->graph, dim)->kind == TYPE_INT;
    query->result.rank = along ? MAX(query->result.rank - !keeps, 0) : 0;
    Promotion promotion = node_overload(query->graph, query->node)->row->promotion;
    if (index > 0 || promotion == PROMOTE_INDEX ||
        (promotion == PROMOTE_LONG && !dtype_is_floating(query->result.dtype)))
        query->result.dtype = DTYPE_LONG;
    return true;
}

static bool multiply(Query *query)
{
    const TensorType *other = second_tensor(query);
    int rank = query->result.rank;
    if (other)
        query->result.rank = MAX(rank, other->rank) - (rank == 1 || other->rank == 1);
    return other;
}

static bool follow_second(Query *query)
{
    const TensorType *other = second_tensor(query);
    if (!other)
        return false;
    if (is_named(query, "aten::type_as")) {
        query->result.dtype = other->dtype;
        query->result.device = other->device;
    } else {
        query->result.rank = other->rank + is_named(query, "aten::embedding");
    }
    return true;
}

static bool apply_rule(Query *query, int index)
{
    const Operator *op = graph_node(query->graph, query->node)->op;
    TensorType *result = &query->result;
    if (op->kind == ATEN_CAT || NAME_LIST_HAS(like_first, op))
        return true;
    if (NAME_LIST_HAS(reducing, op) && !argument(query, "other"))
        return reduce(query, index);
    if (NAME_LIST_HAS(broadcasting, op))
        return broadcast(query);
    if (NAME_LIST_HAS(comparing, op) && broadcast(query)) {
        result->dtype = DTYPE_BOOL;
        return true;
    }
    if (NAME_LIST_HAS(shaped_by_list, op) && !argument(query, "dtype")) {
        result->rank = value_list_length(query->graph, node_input(query->graph, query->node, 1));
        return true;
    }
    if (NAME_LIST_HAS(shaped_by_other, op) || op->kind == ATEN_TYPE_AS ||
        is_named(query, "aten::embedding"))
        return follow_second(query);
    if (op->kind == ATEN_MATMUL || is_named(query, "aten::mv"))
        return multiply(query);
    result->rank += op->kind == ATEN_UNSQUEEZE ? 1 : -1;
    return op->kind == ATEN_UNSQUEEZE || is_named(query, "aten::select");
}

/* The first tensor among a node's inputs. Of a cat's elements, any that has a type will do. */
static const Type *first_tensor(const Graph *graph, const Type *const *known, NodeId node)
{
    FOR_EACH_INPUT (input, graph, node) {
        NodeId list = value_made_by(graph, input, PRIM_LIST_CONSTRUCT);
        if (list && node_kind(graph, node) == ATEN_CAT)
            return first_tensor(graph, known, list);
        if (known[input] ||
            (value_is_tensor(graph, input) && node_kind(graph, node) != PRIM_LIST_CONSTRUCT))
            return known[input];
    }
    return NULL;
}

static bool needs_gradient(const Graph *graph, const Type *const *known, NodeId node)
{
    FOR_EACH_INPUT (input, graph, node) {
        NodeId list = value_made_by(graph, input, PRIM_LIST_CONSTRUCT);
        if (list ? needs_gradient(graph, known, list)
                 : known[input] && known[input]->tensor.requires_grad == YES)
            return true;
    }
    return false;
}

const Type *coarse_result(const Graph *graph, const Type *const *known, NodeId node, int index)
{
    const Type *first = first_tensor(graph, known, node);
    OpKind kind = node_kind(graph, node);
    if (kind == PRIM_CONSTANT_CHUNK || kind == PRIM_UNCHECKED_CAST ||
        kind == PRIM_UNCHECKED_UNWRAP_OPTIONAL)
        return first;
    if (!first || !node_overload(graph, node) || node_argument(graph, node, "out"))
        return NULL;
    Query query = {graph, known, node, first->tensor};
    if (!apply_rule(&query, index) || query.result.rank < 0 || query.result.rank > RANK_LIMIT)
        return NULL;
    ValueId dtype = argument(&query, "dtype"), device = argument(&query, "device");
    int64_t code = 0;
    if (dtype && value_type(graph, dtype)->kind != TYPE_NONE)
        query.result.dtype = value_constant_int(graph, dtype, &code) ? dtype_from_code(code) : 0;
    if (!query.result.dtype || (device && value_type(graph, device)->kind != TYPE_NONE))
        return NULL;
    query.result.requires_grad =
        tristate(dtype_is_floating(query.result.dtype) && !is_named(&query, "aten::detach") &&
                 needs_gradient(graph, known, node));
    return type_coarse(graph->context, &query.result);
}
