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
    IdList chain;   /* the nodes after that, last first */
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
                   node_block(graph, node) == node_block(graph, search->chain.items[0])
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
    vec_push(&search->chain, node);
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

static ValueId build_attention(const Search *search, NodeId first, NodeId turn, NodeId last)
{
    Graph *graph = search->graph;
    Builder builder = builder_before(graph, last);
    const Type *tensor = type_basic(graph->context, TYPE_TENSOR);
    ValueId keys = turn ? node_input(graph, turn, 0)
                        : BUILD(builder, "aten::transpose", tensor, node_input(graph, first, 1),
                                build_int(builder, -2), build_int(builder, -1));
    ValueId mask = search->mask_hides ? BUILD(builder, "aten::logical_not", tensor, search->mask)
                   : search->mask     ? search->mask
                                      : build_constant(builder, datum_none(), NULL);
    ValueId dropout = build_constant(builder, datum_float(0), NULL);
    ValueId no = build_constant(builder, datum_bool(false), NULL);
    ValueId scale = build_constant(builder, datum_float(search->scale), NULL);
    ValueId result =
        BUILD(builder, "aten::scaled_dot_product_attention", tensor, node_input(graph, first, 0),
              keys, node_input(graph, last, 1), mask, dropout, no, scale, no);
    node_set_attribute(graph, value_node(graph, result), "plain", literal_int(graph->context, 1));
    return result;
}

typedef struct {
    AttentionPass pass;
    Aliases aliases;
    bool keeps_layouts;
} Visitor;

/* Gives the attention that it has made, or none. That lays its result out as the queries are, which
 * a write could tell from the product's. */
static NodeId fuse(const Visitor *visitor, NodeId last)
{
    const AttentionPass *pass = &visitor->pass;
    Graph *graph = pass->compilation->graph;
    Search search = {graph, value_type(graph, node_output(graph, last, 0))->tensor.dtype,
                     node_input(graph, last, 0), .scale = 1};
    vec_push(&search.chain, last);
    bool is_found = pass_softmax(&search);
    pass_copies(&search);
    pass_mask(&search);
    pass_copies(&search);
    pass_scale(&search);
    pass_copies(&search);
    NodeId first = value_node(graph, search.scores), attention = 0;
    if (is_found && source_row(&search) && is_product(graph, first) &&
        value_type(graph, search.scores)->tensor.dtype == search.dtype &&
        attention_may_read_late(pass, first, last)) {
        compilation_report(pass->compilation, last,
                           "it becomes one attention, with the softmax and the product before it");
        NodeId turn = find_transposition(graph, node_input(graph, first, 1));
        turn = turn && attention_may_read_late(pass, turn, first) ? turn : 0;
        ValueId result = build_attention(&search, first, turn, last);
        attention = value_node(graph, result);
        if (visitor->keeps_layouts ||
            alias_is_written(&visitor->aliases, node_output(graph, last, 0)))
            result =
                BUILD(builder_before(graph, last), "aten::contiguous", value_type(graph, result),
                      result, build_int(builder_before(graph, last), 0));
        node_hand_over(graph, last, &result, 1);
        vec_push(&search.chain, first);
        for (int i = 1; i < search.chain.count; i++)
            node_remove(graph, search.chain.items[i]);
        if (turn && !node_has_uses(graph, turn))
            node_remove(graph, turn);
    }
    vec_free(&search.chain);
    return attention;
}

static void visit(Graph *graph, NodeId node, void *state)
{
    const Visitor *visitor = state;
    const Overload *overload = node_overload(graph, node);
    bool attends = overload && overload->row->rule == RULE_ATTENTION &&
                   overload_find(overload, "dropout_p") >= 0;
    NodeId attention = attends ? node : is_product(graph, node) ? fuse(visitor, node) : 0;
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
