/* An einsum becomes matrix products of views, from left to right. */
#include "analysis/eval/equation.h"
#include "analysis/passes/split.h"
#include "ir/element.h"

enum { FACTOR_LIMIT = 8 };

typedef struct {
    int count;
    int items[RANK_LIMIT];
} Labels;

typedef struct {
    ValueId value;
    Labels labels; /* one for each dimension */
} Factor;

static int place_of(const Labels *labels, int label)
{
    int d = labels->count - 1;
    while (d >= 0 && labels->items[d] != label)
        d--;
    return d;
}

/* Those of `labels` that `other` has, or those that it lacks. */
static Labels filtered(Labels labels, const Labels *other, bool has)
{
    Labels kept = {0};
    for (int d = 0; d < labels.count; d++) {
        if ((place_of(other, labels.items[d]) >= 0) == has)
            kept.items[kept.count++] = labels.items[d];
    }
    return kept;
}

/* Those of `a`, then the rest of `b`. */
static Labels joined(Labels a, Labels b)
{
    for (int d = 0; d < b.count && a.count < RANK_LIMIT; d++) {
        if (place_of(&a, b.items[d]) < 0)
            a.items[a.count++] = b.items[d];
    }
    return a;
}

static ValueId build_places(Builder builder, const Factor *factor, const Labels *labels)
{
    ValueId places[RANK_LIMIT + 1] = {0};
    for (int d = 0; d < labels->count; d++)
        places[d] = build_int(builder, place_of(&factor->labels, labels->items[d]));
    return build_list(builder, TYPE_INT, places);
}

static Factor permuted(Builder builder, const Factor *factor, Labels order)
{
    return (Factor){BUILD_TENSOR(builder, "aten::permute", factor->value,
                                 build_places(builder, factor, &order)),
                    order};
}

/* Sums over the dimensions that nothing else has a use for. */
static Factor narrowed(Builder builder, const Factor *factor, Labels needed)
{
    Labels idle = filtered(factor->labels, &needed, false);
    if (idle.count == 0)
        return *factor;
    return (Factor){
        BUILD_TENSOR(builder, "aten::sum", factor->value, build_places(builder, factor, &idle)),
        filtered(factor->labels, &needed, true)};
}

static ValueId size_along(Builder builder, const Factor *factor, int label)
{
    return build_size(builder, factor->value, place_of(&factor->labels, label));
}

/* A summed dimension may be broadcast, which a matrix product would not do. */
static Factor stretched(Builder builder, const Factor *factor, const Factor *other,
                        const Labels *summed)
{
    ValueId sizes[RANK_LIMIT + 1] = {0};
    for (int d = 0; d < factor->labels.count; d++) {
        int label = factor->labels.items[d];
        sizes[d] = size_along(builder, factor, label);
        if (place_of(summed, label) >= 0)
            sizes[d] = BUILD(builder, "prim::max", type_basic(builder.graph->context, TYPE_INT),
                             sizes[d], size_along(builder, other, label));
    }
    return (Factor){
        BUILD_TENSOR(builder, "aten::expand", factor->value, build_list(builder, TYPE_INT, sizes)),
        factor->labels};
}

/* Makes one dimension of the `count` from `first` on. */
static ValueId merged(Builder builder, ValueId tensor, int first, int count)
{
    if (count == 1)
        return tensor;
    ValueId start = build_int(builder, first);
    if (count == 0)
        return BUILD_TENSOR(builder, "aten::unsqueeze", tensor, start);
    return BUILD_TENSOR(builder, "aten::flatten", tensor, start,
                        build_int(builder, first + count - 1));
}

/* Undoes that, for dimensions that came from `factor`. */
static ValueId parted(Builder builder, ValueId tensor, int dim, const Factor *factor, Labels labels)
{
    if (labels.count == 1)
        return tensor;
    ValueId place = build_int(builder, dim), sizes[RANK_LIMIT + 1] = {0};
    for (int d = 0; d < labels.count; d++)
        sizes[d] = size_along(builder, factor, labels.items[d]);
    return labels.count ? BUILD_TENSOR(builder, "aten::unflatten", tensor, place,
                                       build_list(builder, TYPE_INT, sizes))
                        : BUILD_TENSOR(builder, "aten::squeeze", tensor, place);
}

static ValueId as_matrices(Builder builder, Factor factor, Labels batch, Labels rows,
                           Labels columns)
{
    ValueId tensor = permuted(builder, &factor, joined(joined(batch, rows), columns)).value;
    tensor = merged(builder, tensor, batch.count + rows.count, columns.count);
    return merged(builder, tensor, batch.count, rows.count);
}

/* `needed` are the labels of the result and of the factors still to come. */
static Factor multiply(Builder builder, Factor a, Factor b, Labels needed)
{
    a = narrowed(builder, &a, joined(needed, b.labels));
    b = narrowed(builder, &b, joined(needed, a.labels));
    Labels of_a = filtered(needed, &a.labels, true), summed = filtered(a.labels, &needed, false);
    Labels batch = filtered(of_a, &b.labels, true), rows = filtered(of_a, &b.labels, false);
    Labels columns = filtered(filtered(needed, &b.labels, true), &a.labels, false);
    ValueId left = as_matrices(builder, stretched(builder, &a, &b, &summed), batch, rows, summed);
    ValueId right =
        as_matrices(builder, stretched(builder, &b, &a, &summed), batch, summed, columns);
    ValueId product =
        BUILD_TENSOR(builder, summed.count ? "aten::matmul" : "aten::mul", left, right);
    product = parted(builder, product, batch.count + 1, &b, columns);
    product = parted(builder, product, batch.count, &a, rows);
    return (Factor){product, joined(joined(batch, rows), columns)};
}

/* Gives the number of factors, or 0 for an einsum that is left whole: one that takes a diagonal,
 * or is not over real or complex numbers of one dtype. */
static int read_factors(Builder builder, Dtype dtype, Factor *factors, Labels *result)
{
    const Graph *graph = builder.graph;
    NodeId list = value_made_by(graph, split_argument(builder, "tensors"), PRIM_LIST_CONSTRUCT);
    Datum text = value_constant(graph, split_argument(builder, "equation"));
    int count = list ? node_input_count(graph, list) : 0;
    if (text.kind != DATUM_STRING || count > FACTOR_LIMIT || dtype_class(dtype) < CLASS_FLOATING)
        return 0;
    Equation equation = {text.text};
    Labels all = {0};
    for (int i = 0; i < count; i++) {
        const TensorType *type = &value_type(graph, node_input(graph, list, i))->tensor;
        factors[i] = (Factor){node_input(graph, list, i), {type->rank}};
        if (type->dtype != dtype || type->rank < 0 ||
            !equation_read_operand(&equation, type->rank, factors[i].labels.items) ||
            joined((Labels){0}, factors[i].labels).count != type->rank)
            return 0;
        all = joined(all, factors[i].labels);
    }
    result->count = equation_read_result(&equation, result->items);
    return result->count >= 0 && all.count <= RANK_LIMIT - 2 ? count : 0;
}

int split_einsum(Builder builder, const Overload *overload, ValueId results[RESULT_LIMIT])
{
    (void)overload;
    const Graph *graph = builder.graph;
    Dtype dtype = value_type(graph, node_output(graph, builder.origin, 0))->tensor.dtype;
    Factor factors[FACTOR_LIMIT];
    Labels result;
    int count = read_factors(builder, dtype, factors, &result);
    if (count == 0)
        return 0;
    bool is_view = count == 1 && result.count == factors[0].labels.count;
    Dtype working = is_view || dtype_is_complex(dtype) ? dtype : element_working_dtype(dtype);
    for (int i = 0; working != dtype && i < count; i++)
        factors[i].value = build_cast(builder, factors[i].value, working);
    Factor product = factors[0];
    for (int i = 1; i < count; i++) {
        Labels needed = result;
        for (int later = i + 1; later < count; later++)
            needed = joined(needed, factors[later].labels);
        product = multiply(builder, product, factors[i], needed);
    }
    product = narrowed(builder, &product, result);
    ValueId value = permuted(builder, &product, result).value;
    results[0] = working == dtype ? value : build_cast(builder, value, dtype);
    return 1;
}
