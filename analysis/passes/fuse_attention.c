/* matmul(softmax(matmul(q, k') * scale + mask), v) becomes one operator, whose scores never go to
 * memory. Its attribute `plain` keeps what the separate operators do and PyTorch's fused one does
 * not: a row with every score hidden gives NaNs, and a Bool mask hides even a NaN. */
#include <math.h>

#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"
#include "ir/work.h"

typedef struct {
    Graph *graph;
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

/* Steps back to the operator's first input, if that has the same dtype and sizes. */
static bool step_back(Search *search)
{
    const Graph *graph = search->graph;
    NodeId node = value_node(graph, search->scores);
    const TensorType *from = &value_type(graph, node_input(graph, node, 0))->tensor,
                     *to = &value_type(graph, search->scores)->tensor;
    if (from->dtype != to->dtype || from->rank != to->rank || !from->sizes || !to->sizes ||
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

static bool pass_softmax(Search *search)
{
    while ((comes_from(search, ATEN_TO) || comes_from(search, ATEN_TYPE_AS)) && step_back(search))
        continue;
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
        value_type(graph, argument(search, "other"))->tensor.dtype == DTYPE_FLOAT &&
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

/* A batch of Float matrices, none of them shared or empty, as those of `like` are. */
static bool is_batch(const Graph *graph, ValueId value, const TensorType *like)
{
    const TensorType *type = &value_type(graph, value)->tensor;
    bool fits =
        type->dtype == DTYPE_FLOAT && type->rank == like->rank && type->sizes && like->sizes;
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
           is_batch(graph, node_input(graph, node, 0), type) &&
           is_batch(graph, node_input(graph, node, 1), type);
}

static ValueId build_attention(const Search *search, NodeId first, NodeId last)
{
    Graph *graph = search->graph;
    Builder builder = builder_before(graph, last);
    const Type *tensor = type_basic(graph->context, TYPE_TENSOR);
    ValueId keys = BUILD(builder, "aten::transpose", tensor, node_input(graph, first, 1),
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

static void visit(Graph *graph, NodeId last, void *compilation)
{
    if (!is_product(graph, last))
        return;
    Search search = {graph, node_input(graph, last, 0), .scale = 1};
    vec_push(&search.chain, last);
    bool is_found = pass_softmax(&search);
    pass_mask(&search);
    pass_scale(&search);
    NodeId first = value_node(graph, search.scores);
    if (is_found && (comes_from(&search, ATEN_MATMUL) || comes_from(&search, ATEN_BMM)) &&
        is_product(graph, first)) {
        compilation_report(compilation, last,
                           "it becomes one attention, with the softmax and the product before it");
        node_hand_over(graph, last, (ValueId[]){build_attention(&search, first, last)}, 1);
        vec_push(&search.chain, first);
        for (int i = 1; i < search.chain.count; i++)
            node_remove(graph, search.chain.items[i]);
    }
    vec_free(&search.chain);
}

/* The fused operator reads its inputs later, and lays its result out as the queries are. */
bool pass_fuse_attention(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    if (compilation_settings(compilation)->opt_level >= 3 && !graph_writes_tensors(graph) &&
        !graph_observes_layout(graph))
        rewrite_each(graph, graph->root, visit, compilation);
    return true;
}
