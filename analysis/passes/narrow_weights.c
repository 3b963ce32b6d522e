/* A product by a matrix that is only widened or dequantised for it reads the narrow one instead.
 * The reals that it stands for are then never in memory, and are not rounded to 16 bits. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/alias.h"
#include "analysis/passes/split.h"

/* An operator that makes reals of its first argument. The texts are in the language of
 * ir/decomposition.h. `scaling` gives scales and zeros, with a column for each group. */
typedef struct {
    const char *op, *condition, *scaling;
} Dequantiser;

#define BY_ROWS(scales, zeros)                                              \
    "fits(v) = dtype(v) == Char | dtype(v) == Half | dtype(v) == BFloat16;" \
    "rows(v) = reshape(fits(v) ? v : to(v, Float), [size(input, 0), -1]);"  \
    "rows(" scales "), " zeros " == None ? None : rows(" zeros ")"
/* Where both are Chars, PyTorch's difference of a level and its zero may wrap round. */
#define NEVER_WRAPS \
    "(zero_points == None ? True : dtype(zero_points) != Char | quant_max - quant_min < 128)"

static const Dequantiser dequantisers[] = {
    {"torchao::dequantize_affine", "block_size[0] == 1", BY_ROWS("scale", "zero_point")},
    {"quantized_decomposed::dequantize_per_channel", "axis == 0 & " NEVER_WRAPS,
     BY_ROWS("scales", "zero_points")},
    {"quantized_decomposed::dequantize_per_channel_group", NEVER_WRAPS,
     BY_ROWS("scales", "zero_points")},
};

enum { CHAIN_LIMIT = 4 };

typedef struct {
    const Graph *graph;
    NodeId product;
    ValueId left, right, bias;
    ValueId weight;            /* as far back from `right` as the search has come */
    bool is_turned;            /* that has a row for each term */
    NodeId chain[CHAIN_LIMIT]; /* which make `right` of it, but for transposes */
    int chain_length;
    const Dequantiser *dequantiser; /* the last of those, or NULL */
    ValueId scales, zeros;          /* where the graph spells that out */
} Match;

static const TensorType *type_of(const Match *match, ValueId value)
{
    return &value_type(match->graph, value)->tensor;
}

static bool is_real(Dtype dtype)
{
    return dtype == DTYPE_FLOAT || dtype_is_narrow(dtype);
}

static bool find_factors(Match *match)
{
    const Graph *graph = match->graph;
    NodeId node = match->product;
    const Overload *overload = node_overload(graph, node);
    if (!overload || overload->written >= 0 ||
        (overload->row->rule != RULE_MATMUL && overload->row->rule != RULE_LINEAR))
        return false;
    int first = overload_first_factor(overload);
    match->left = node_input(graph, node, first);
    match->right = node_input(graph, node, first + 1);
    match->bias = node_argument(graph, node, first ? "self" : "bias");
    match->is_turned = overload->row->rule == RULE_MATMUL;
    const TensorType *left = type_of(match, match->left), *right = type_of(match, match->right);
    return right->rank == 2 && device_is_cpu(right->device) && left->dtype == right->dtype &&
           is_real(right->dtype) &&
           decomposition_holds(graph, node,
                               first              ? "dim(self) == 1 & alpha == 1 & beta == 1"
                               : match->is_turned ? NULL
                                                  : "bias == None ? True : dim(bias) == 1");
}

/* Whether that operator gives the value, with arguments that meet the condition. */
static bool comes_from(const Match *match, ValueId value, const char *op, const char *condition)
{
    NodeId node = value_node(match->graph, value);
    return strcmp(node_op_name(match->graph, node), op) == 0 &&
           decomposition_holds(match->graph, node, condition) &&
           node_overload(match->graph, node)->written < 0;
}

static ValueId operand_of(const Match *match, ValueId value, int index)
{
    return node_input(match->graph, value_node(match->graph, value), index);
}

static bool is_transpose(const Match *match, ValueId value)
{
    return comes_from(match, value, "aten::t", NULL) ||
           comes_from(match, value, "aten::transpose", "(dim0 + dim1) % 2 == 1") ||
           comes_from(match, value, "aten::permute", "dims[0] % 2 == 1");
}

/* One that loses nothing. */
static bool is_widening(const Match *match, ValueId value)
{
    static const char *const casts[] = {"aten::to", "aten::_to_copy", "aten::type_as",
                                        "prims::convert_element_type"};
    for (int i = 0; i < COUNT_OF(casts); i++) {
        if (!comes_from(match, value, casts[i], NULL))
            continue;
        const TensorType *from = type_of(match, operand_of(match, value, 0));
        Dtype to = type_of(match, value)->dtype;
        return device_is_cpu(from->device) &&
               (from->dtype == DTYPE_CHAR ? is_real(to)
                                          : dtype_is_narrow(from->dtype) && to == DTYPE_FLOAT);
    }
    return false;
}

/* Gives the operator's argument at `index`. */
static ValueId step_back(Match *match, int index)
{
    ValueId argument = operand_of(match, match->weight, index);
    match->chain[match->chain_length++] = value_node(match->graph, match->weight);
    match->weight = operand_of(match, match->weight, 0);
    return argument;
}

/* Whether it has one element for each of the weight's innermost runs, or fewer. */
static bool is_by_groups(const Match *match, ValueId value)
{
    const TensorType *type = type_of(match, value);
    return value_is_tensor(match->graph, value) && is_real(type->dtype) && type->sizes &&
           type->rank > 0 && type->rank <= type_of(match, match->weight)->rank &&
           type->sizes[type->rank - 1] == 1;
}

/* (to(levels) - zeros) * scales. The levels may have a dimension for their groups, which a reshape
 * then takes away. */
static bool find_scaled_levels(Match *match)
{
    const TensorType *matrix = type_of(match, match->weight);
    if (comes_from(match, match->weight, "aten::view", NULL) ||
        comes_from(match, match->weight, "aten::reshape", NULL))
        step_back(match, 0);
    const TensorType *scaled = type_of(match, match->weight);
    if (!comes_from(match, match->weight, "aten::mul", NULL))
        return false;
    match->scales = step_back(match, 1);
    if (comes_from(match, match->weight, "aten::sub", "alpha == 1"))
        match->zeros = step_back(match, 1);
    if (!is_widening(match, match->weight))
        return false;
    step_back(match, 0);
    const TensorType *levels = type_of(match, match->weight);
    return levels->dtype == DTYPE_CHAR && scaled->dtype == matrix->dtype && levels->rank >= 2 &&
           levels->sizes && matrix->sizes && levels->sizes[0] == matrix->sizes[0] &&
           scaled->sizes && scaled->rank == levels->rank &&
           memcmp(scaled->sizes, levels->sizes, sizeof(int64_t) * (size_t)levels->rank) == 0 &&
           is_by_groups(match, match->scales) &&
           (!match->zeros || is_by_groups(match, match->zeros));
}

static bool find_weight(Match *match)
{
    for (match->weight = match->right; is_transpose(match, match->weight);
         match->weight = operand_of(match, match->weight, 0))
        match->is_turned = !match->is_turned;
    if (is_widening(match, match->weight))
        return step_back(match, 0);
    if (match->is_turned)
        return false;
    for (const Dequantiser *row = dequantisers; row < dequantisers + COUNT_OF(dequantisers);
         row++) {
        if (comes_from(match, match->weight, row->op, row->condition)) {
            match->dequantiser = row;
            return type_of(match, step_back(match, 0))->dtype == DTYPE_CHAR;
        }
    }
    return find_scaled_levels(match);
}

/* The product will read the chain's arguments later than the chain did. */
static bool meets_writes(const Aliases *aliases, const Match *match)
{
    bool is_written = alias_is_written(aliases, match->right);
    for (int i = 0; i < match->chain_length; i++) {
        FOR_EACH_INPUT (input, match->graph, match->chain[i])
            is_written |= alias_is_written(aliases, input);
    }
    return is_written && !graph_is_still_between(
                             match->graph, match->chain[match->chain_length - 1], match->product);
}

static ValueId build_matrix(Builder builder, ValueId tensor)
{
    ValueId first = build_int(builder, 1);
    return BUILD_TENSOR(builder, "aten::flatten", tensor, first, build_int(builder, -1));
}

/* Scales or zeros, with a column for each group. */
static ValueId build_by_groups(Builder builder, const Match *match, ValueId value)
{
    ValueId last = build_int(builder, -1), zero = build_int(builder, 0);
    ValueId firsts =
        BUILD_TENSOR(builder, "aten::narrow", match->weight, last, zero, build_int(builder, 1));
    return build_matrix(builder, BUILD_TENSOR(builder, "aten::expand_as", value, firsts));
}

static void rewrite(Compilation *compilation, const Match *match)
{
    Graph *graph = compilation->graph;
    Builder builder = builder_before(graph, match->product);
    ValueId none = build_constant(builder, datum_none(), NULL);
    ValueId weight = match->weight, scaling[RESULT_LIMIT] = {none, none};
    NodeId source = match->chain[0];
    if (match->dequantiser && !decomposition_build((Builder){graph, match->product, source},
                                                   (Decomposed){node_overload(graph, source), true},
                                                   match->dequantiser->scaling, scaling))
        return;
    if (match->scales) {
        scaling[0] = build_by_groups(builder, match, match->scales);
        scaling[1] = match->zeros ? build_by_groups(builder, match, match->zeros) : none;
        weight = build_matrix(builder, weight);
    }
    if (match->is_turned)
        weight = BUILD_TENSOR(builder, "aten::t", weight);
    ValueId result = BUILD(builder, "irscope::narrow_linear",
                           value_type(graph, node_output(graph, match->product, 0)), match->left,
                           weight, match->bias ? match->bias : none, scaling[0], scaling[1]);
    compilation_report(compilation, match->product,
                       "it reads its narrow weight, which is never widened in memory");
    node_hand_over(graph, match->product, &result, 1);
}

bool pass_narrow_weights(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    if (compilation_settings(compilation)->opt_level < 3 || compilation->job.lacks_cpu_library)
        return true;
    IdList products = {0};
    Aliases aliases = {0};
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        Match match = {graph, node};
        if (!find_factors(&match) || !find_weight(&match))
            continue;
        if (!aliases.graph)
            aliases_analyse(&aliases, graph, ALIASES_ACTUAL);
        if (!meets_writes(&aliases, &match))
            vec_push(&products, node);
    }
    if (aliases.graph)
        aliases_free(&aliases);
    /* Each is matched anew, since one's result may have been another's argument. */
    FOR_EACH (product, &products) {
        Match match = {graph, *product};
        if (find_factors(&match) && find_weight(&match))
            rewrite(compilation, &match);
    }
    vec_free(&products);
    return true;
}
