/* matmul(softmax(matmul(q, k') * scale + mask), v) becomes one operator, whose scores never go to
 * memory. Its attribute `plain` keeps what the separate operators do and PyTorch's fused one does
 * not: a row with every score hidden gives NaNs, and a Bool mask hides even a NaN. Between 16-bit
 * operands it all stays in Float, where the separate operators would round. */
#include <math.h>

#include "analysis/graph/edit.h"
#include "analysis/passes/attention_inputs.h"
#include "ir/work.h"

typedef struct {
    Graph *graph;
    Dtype dtype;    /* of the products */
    ValueId scores; /* as far back from the last product as the search has come */
    BlockId block;
    ValueId mask;
    bool mask_hides;
    double scale;
} Search;

static ValueId argument(const Search *search, const char *name)
{
    return node_argument(search->graph, value_node(search->graph, search->scores), name);
}

/* The row of the operator that gives the scores, if they go nowhere but on along the chain. */
static const OpRow *source_row(const Search *search)
{
    const Graph *graph = search->graph;
    NodeId node = value_node(graph, search->scores);
    const Overload *overload = node_overload(graph, node);
    return overload && overload->written < 0 && value_use_count(graph, search->scores) == 1 &&
                   node_block(graph, node) == search->block
               ? overload->row
               : NULL;
}

static bool comes_from(const Search *search, OpKind kind)
{
    return value_made_by(search->graph, search->scores, kind) && source_row(search);
}

static bool has_exact_dtype(const Search *search, ValueId value)
{
    Dtype dtype = value_type(search->graph, value)->tensor.dtype;
    return dtype == search->dtype || dtype == DTYPE_FLOAT;
}

/* Steps back to the operator's first input, if that has the same sizes. */
static bool step_back(Search *search)
{
    const Graph *graph = search->graph;
    NodeId node = value_node(graph, search->scores);
    const TensorType *from = &value_type(graph, node_input(graph, node, 0))->tensor,
                     *to = &value_type(graph, search->scores)->tensor;
    if (!has_exact_dtype(search, node_input(graph, node, 0)) || from->rank != to->rank ||
        !from->sizes || !to->sizes ||
        memcmp(from->sizes, to->sizes, sizeof(int64_t) * (size_t)to->rank) != 0)
        return false;
    search->scores = node_input(graph, node, 0);
    return true;
}

/* A trace has its numbers as tensors with no dimensions. NaN if it is no constant. */
static double constant_number(const Graph *graph, ValueId value)
{
    Datum datum = value_constant(graph, value);
    if (datum.kind == DATUM_TENSOR && datum.tensor->rank == 0 && datum.tensor->elements)
        datum = datum.tensor->elements[0];
    return datum_is_number(datum) ? datum_real(datum) : NAN;
}

/* Casts and copies. */
static void pass_copies(Search *search)
{
    const Graph *graph = search->graph;
    for (const OpRow *row; (row = source_row(search));) {
        ValueId input = node_input(graph, value_node(graph, search->scores), 0);
        bool keeps =
            comes_from(search, ATEN_TYPE_AS) || row->rule == RULE_CAST || row->rule == RULE_CLONE;
        if (!keeps || !value_is_tensor(graph, input) ||
            !device_equal(value_type(graph, input)->tensor.device,
                          value_type(graph, search->scores)->tensor.device) ||
            !step_back(search))
            return;
    }
}

static bool pass_softmax(Search *search)
{
    pass_copies(search);
    if (!source_row(search) || source_row(search)->lowering != LOWER_SOFTMAX)
        return false;
    double dim = constant_number(search->graph, argument(search, "dim"));
    return (dim == -1 || dim == value_type(search->graph, search->scores)->tensor.rank - 1) &&
           step_back(search);
}

static void pass_mask(Search *search)
{
    const Graph *graph = search->graph;
    bool hides = comes_from(search, ATEN_MASKED_FILL) &&
                 constant_number(graph, argument(search, "value")) == -INFINITY;
    bool adds =
        comes_from(search, ATEN_ADD) && value_is_tensor(graph, argument(search, "other")) &&
        has_exact_dtype(search, argument(search, "other")) &&
        (!argument(search, "alpha") || value_is_number(graph, argument(search, "alpha"), 1));
    ValueId mask = hides || adds ? argument(search, hides ? "mask" : "other") : 0;
    if (mask && step_back(search)) {
        search->mask = mask;
        search->mask_hides = hides;
    }
}

static void pass_scale(Search *search)
{
    bool divides = comes_from(search, ATEN_DIV) && !argument(search, "rounding_mode");
    if (!divides && !comes_from(search, ATEN_MUL))
        return;
    double factor = constant_number(search->graph, argument(search, "other"));
    if (isnormal(factor) && step_back(search))
        search->scale = divides ? 1 / factor : factor;
}

/* A batch of matrices, none of them shared or empty, as those of `like` are. */
static bool is_batch(const Graph *graph, ValueId value, const TensorType *like)
{
    const TensorType *type = &value_type(graph, value)->tensor;
    bool fits =
        type->dtype == like->dtype && type->rank == like->rank && type->sizes && like->sizes;
    for (int d = 0; fits && d < type->rank; d++)
        fits = type->sizes[d] > 0 && (d >= type->rank - 2 || type->sizes[d] == like->sizes[d]);
    return fits;
}

static bool is_product(const Graph *graph, NodeId node)
{
    const Overload *overload = node_overload(graph, node);
    if (!overload || overload->written >= 0 ||
        (node_kind(graph, node) != ATEN_MATMUL && node_kind(graph, node) != ATEN_BMM))
        return false;
    const TensorType *type = &value_type(graph, node_output(graph, node, 0))->tensor;
    return (type->rank == 3 || type->rank == 4) &&
           (type->dtype == DTYPE_FLOAT || type->dtype == DTYPE_HALF ||
            type->dtype == DTYPE_BFLOAT16) &&
           is_batch(graph, node_input(graph, node, 0), type) &&
           is_batch(graph, node_input(graph, node, 1), type);
}

typedef struct {
    NodeId node;
    ValueId given[2];    /* to the operator that multiplies */
    ValueId factors[2];  /* of which those are copies or views */
    bool is_in_order;    /* the factors are still the same when `node` runs */
    bool is_only_reader; /* of the first factor's views */
} Product;

static const TensorType *tensor_of(const Graph *graph, ValueId value)
{
    return &value_type(graph, value)->tensor;
}

/* Whether the last `count` sizes of the value are those of its operator's first input. */
static bool keeps_sizes(const Graph *graph, ValueId value, int count)
{
    const TensorType *to = tensor_of(graph, value),
                     *from = tensor_of(graph, source_of(graph, value));
    return to->sizes && from->sizes && MIN(to->rank, from->rank) >= count &&
           memcmp(to->sizes + to->rank - count, from->sizes + from->rank - count,
                  sizeof(int64_t) * (size_t)count) == 0;
}

/* Whether it has the matrices of its operator's input, with the batch in other dimensions. */
static bool regroups(const Graph *graph, ValueId value)
{
    return (rule_of(graph, value) == RULE_VIEW || rule_of(graph, value) == RULE_RESHAPE) &&
           keeps_sizes(graph, value, 2);
}

static void pass_view(const AttentionPass *pass, Product *product, int place)
{
    const Graph *graph = pass->compilation->graph;
    ValueId view = product->factors[place];
    NodeId node = value_node(graph, view);
    product->is_only_reader &= place > 0 || value_use_count(graph, view) == 1;
    product->is_in_order &= attention_may_read_late(pass, node, product->node);
    product->factors[place] = source_of(graph, view);
}

/* A product, or the bmm between views and copies that AOTAutograd makes of a matmul. */
static bool find_product(const AttentionPass *pass, NodeId node, Product *product)
{
    const Graph *graph = pass->compilation->graph;
    ValueId result = node_output_count(graph, node) == 1 ? node_output(graph, node, 0) : 0;
    bool is_regrouped = result && regroups(graph, result) && tensor_of(graph, result)->rank == 4 &&
                        value_use_count(graph, source_of(graph, result)) == 1;
    NodeId core = is_regrouped ? value_node(graph, source_of(graph, result)) : node;
    if (!is_product(graph, core))
        return false;
    *product = (Product){node, .is_only_reader = true, .is_in_order = true};
    for (int i = 0; i < 2; i++) {
        ValueId *factor = &product->factors[i];
        *factor = product->given[i] = node_input(graph, core, i);
        if (!is_regrouped)
            continue;
        if (!regroups(graph, *factor) ||
            !is_batch(graph, source_of(graph, *factor), tensor_of(graph, result)))
            return false;
        do
            pass_view(pass, product, i);
        while ((rule_of(graph, *factor) == RULE_CLONE || rule_of(graph, *factor) == RULE_EXPAND) &&
               keeps_sizes(graph, *factor, 4));
    }
    return product->is_in_order;
}

/* The operator that swaps the last two dimensions to give the value, or none. */
static NodeId find_transposition(const Graph *graph, ValueId value)
{
    NodeId node = value_node(graph, value);
    const Overload *overload = node_overload(graph, node);
    if (!overload || overload->written >= 0 || overload->row->rule != RULE_TRANSPOSE ||
        node_input_count(graph, node) != 3)
        return 0;
    int rank = value_type(graph, value)->tensor.rank;
    uint64_t dims = dims_named(value_constant(graph, node_input(graph, node, 1)), rank) |
                    dims_named(value_constant(graph, node_input(graph, node, 2)), rank);
    return dims == UINT64_C(3) << (rank - 2) ? node : 0;
}

static ValueId build_attention(const Search *search, const Product *first, NodeId turn,
                               const Product *last)
{
    Graph *graph = search->graph;
    Builder builder = builder_before(graph, last->node);
    const Type *tensor = type_basic(graph->context, TYPE_TENSOR);
    ValueId keys = turn ? node_input(graph, turn, 0)
                        : BUILD(builder, "aten::transpose", tensor, first->factors[1],
                                build_int(builder, -2), build_int(builder, -1));
    ValueId mask = search->mask_hides ? BUILD(builder, "aten::logical_not", tensor, search->mask)
                   : search->mask     ? search->mask
                                      : build_constant(builder, datum_none(), NULL);
    ValueId dropout = build_constant(builder, datum_float(0), NULL);
    ValueId no = build_constant(builder, datum_bool(false), NULL);
    ValueId scale = build_constant(builder, datum_float(search->scale), NULL);
    ValueId result = BUILD(builder, "aten::scaled_dot_product_attention", tensor, first->factors[0],
                           keys, last->factors[1], mask, dropout, no, scale, no);
    node_set_attribute(graph, value_node(graph, result), "plain", literal_int(graph->context, 1));
    return result;
}

typedef struct {
    AttentionPass pass;
    Aliases aliases;
    bool keeps_layouts;
} Visitor;

/* From the weights back to the product that gives the scores. */
static bool find_scores(const AttentionPass *pass, Search *search, Product *product)
{
    if (!pass_softmax(search))
        return false;
    pass_copies(search);
    pass_mask(search);
    pass_copies(search);
    pass_scale(search);
    pass_copies(search);
    return source_row(search) && tensor_of(search->graph, search->scores)->dtype == search->dtype &&
           find_product(pass, value_node(search->graph, search->scores), product);
}

/* Gives the attention that it has made, or none. That lays its result out as the queries are, which
 * a write could tell from the product's. */
static NodeId fuse(const Visitor *visitor, NodeId node)
{
    const AttentionPass *pass = &visitor->pass;
    Graph *graph = pass->compilation->graph;
    Product first, last;
    if (!find_product(pass, node, &last) || !last.is_only_reader)
        return 0;
    ValueId old = node_output(graph, node, 0), chain = node_input(graph, node, 0);
    Search search = {graph, tensor_of(graph, old)->dtype, last.factors[0], node_block(graph, node),
                     .scale = 1};
    if (!find_scores(pass, &search, &first) || !attention_may_read_late(pass, first.node, node))
        return 0;
    compilation_report(pass->compilation, node,
                       "it becomes one attention, with the softmax and the product before it");
    NodeId turn = find_transposition(graph, first.factors[1]);
    turn = turn && attention_may_read_late(pass, turn, first.node) ? turn : 0;
    ValueId result = build_attention(&search, &first, turn, &last);
    NodeId attention = value_node(graph, result);
    Builder builder = builder_before(graph, node);
    if (visitor->keeps_layouts || alias_is_written(&visitor->aliases, old))
        result = BUILD(builder, "aten::contiguous", value_type(graph, result), result,
                       build_int(builder, 0));
    node_hand_over(graph, node, &result, 1);
    attention_remove_unused(graph, chain);
    attention_remove_unused(graph, first.given[1]);
    attention_remove_unused(graph, last.given[1]);
    return attention;
}

static void visit(Graph *graph, NodeId node, void *state)
{
    const Visitor *visitor = state;
    const Overload *overload = node_overload(graph, node);
    bool attends = overload && overload->row->rule == RULE_ATTENTION &&
                   overload_find(overload, "dropout_p") >= 0;
    NodeId attention = attends ? node : fuse(visitor, node);
    if (attention)
        attention_spare_copies(&visitor->pass, attention);
}

bool pass_fuse_attention(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    if (compilation_settings(compilation)->opt_level < 3 || graph_observes_layout(graph))
        return true;
    Visitor visitor = {{compilation, graph_writes_tensors(graph)}};
    aliases_analyse(&visitor.aliases, graph, ALIASES_ACTUAL);
    visitor.keeps_layouts = alias_writes_hang_on_layout(&visitor.aliases);
    rewrite_each(graph, graph->root, visit, &visitor);
    aliases_free(&visitor.aliases);
    return true;
}
