/* A short reduction is unrolled into pointwise work, and a long one may be done in two steps. */
#include "analysis/inductor/lower/internal.h"

typedef struct {
    const char *name;
    const char *combine; /* or, if it has an index, the comparison that picks */
    int result_count;
    bool has_index;
} ReductionRule;

static const ReductionRule rules[] = {
    [REDUCE_NONE] = {""},
    [REDUCE_SUM] = {"sum", "add", 1},
    [REDUCE_PROD] = {"prod", "mul", 1},
    [REDUCE_MAX] = {"max", "maximum", 1},
    [REDUCE_MIN] = {"min", "minimum", 1},
    [REDUCE_ANY] = {"any", "logical_or", 1},
    [REDUCE_XOR_SUM] = {"xor_sum", "bitwise_xor", 1},
    [REDUCE_ARGMAX] = {"argmax", "gt", 1, true},
    [REDUCE_ARGMIN] = {"argmin", "lt", 1, true},
    [REDUCE_ARGMAX_VALUE] = {"argmax_value", "gt", 1, true},
    [REDUCE_ARGMIN_VALUE] = {"argmin_value", "lt", 1, true},
    [REDUCE_ARGMAX_WITH_VALUE] = {"argmax_with_value", "gt", 2, true},
    [REDUCE_ARGMIN_WITH_VALUE] = {"argmin_with_value", "lt", 2, true},
    [REDUCE_WELFORD] = {"welford_reduce", NULL, 3},
    [REDUCE_WELFORD_COMBINE] = {"welford_combine", NULL, 3},
    [REDUCE_ONLINE_SOFTMAX] = {"online_softmax_reduce", NULL, 2},
    [REDUCE_SCAN] = {"custom"},
    [REDUCE_SORT] = {"sort"},
};

const char *reduction_type_name(ReductionType type)
{
    return rules[type].name;
}

bool reduction_has_index(ReductionType type)
{
    return rules[type].has_index;
}

static SizeList all_variables(Lowerer *l, const LazyLoops *loops)
{
    return loop_variables(l, size_list_join(l->scope, loops->ranges, loops->reduction_ranges));
}

static SizeList reduction_variables(Lowerer *l, const LazyLoops *loops)
{
    SizeList all = all_variables(l, loops);
    return size_list_slice(all, loops->ranges.count, all.count);
}

LazyLoops reduction_along(Lowerer *l, const Lazy *x, ReductionType type, uint32_t mask, bool keeps)
{
    int rank = x->sizes.count, kept = 0, reduced = 0, loop_of[RANK_LIMIT];
    Size *ranges = ARENA_NEW(l->arena, Size, rank), *lengths = ARENA_NEW(l->arena, Size, rank);
    for (int d = 0; d < rank; d++) {
        bool is_reduced = mask >> d & 1;
        loop_of[d] = is_reduced ? reduced : kept;
        if (is_reduced)
            lengths[reduced++] = x->sizes.items[d];
        if (!is_reduced || keeps)
            ranges[kept++] = is_reduced ? size_of(1) : x->sizes.items[d];
    }
    LazyLoops loops = {OPERATION_REDUCTION,     x->device,          x->dtype,
                       {ranges, kept},          {lengths, reduced}, .reduction = type,
                       .source_dtype = x->dtype};
    SizeList variables = all_variables(l, &loops);
    Size at[RANK_LIMIT];
    for (int d = 0; d < rank; d++)
        at[d] = variables.items[loop_of[d] + (mask >> d & 1 ? kept : 0)];
    loops.body = lazy_read(l, x, (SizeList){at, rank});
    return loops;
}

/* Unrolling. */

typedef struct {
    const Calc *value, *index;
} Extreme;

/* A NaN wins, and of equals the first. */
static Extreme pick_extreme(Lowerer *l, const LazyLoops *loops, Extreme a, Extreme b)
{
    const Calc *wins = CALC(l, rules[loops->reduction].combine, a.value, b.value);
    const Calc *ties = CALC(l, "eq", a.value, b.value);
    if (dtype_is_floating(loops->source_dtype)) {
        const Calc *a_is_nan = CALC(l, "ne", a.value, a.value);
        const Calc *b_is_nan = CALC(l, "ne", b.value, b.value);
        wins = CALC(l, "logical_or", wins, CALC(l, "gt", a_is_nan, b_is_nan));
        ties = CALC(l, "logical_or", ties, CALC(l, "logical_and", a_is_nan, b_is_nan));
    }
    wins =
        CALC(l, "logical_or", wins, CALC(l, "logical_and", ties, CALC(l, "lt", a.index, b.index)));
    return (Extreme){CALC(l, "where", wins, a.value, b.value),
                     CALC(l, "where", wins, a.index, b.index)};
}

static bool gives_index(const LazyLoops *loops)
{
    return loops->reduction == REDUCE_ARGMAX || loops->reduction == REDUCE_ARGMIN ||
           (rules[loops->reduction].has_index && loops->result_index == 1);
}

static const Calc *unroll(Lowerer *l, const LazyLoops *loops, int64_t length)
{
    const ReductionRule *rule = &rules[loops->reduction];
    if (length == 0 || (length == 1 && gives_index(loops)))
        return calc_constant(l, loops->reduction == REDUCE_PROD, loops->dtype);
    if (length == 1 && loops->result_index)
        return calc_constant(l, loops->result_index == 2, loops->dtype);
    SizeList outer = loop_variables(l, loops->ranges);
    Extreme total = {0};
    for (int64_t i = 0; i < length; i++) {
        SizeList inner = index_unflatten(l->scope, size_of(i), loops->reduction_ranges);
        Extreme next = {calc_at(l, loops->body, size_list_join(l->scope, outer, inner)),
                        calc_index(l, size_of(i), DTYPE_LONG)};
        if (i == 0)
            total = next;
        else if (rule->has_index)
            total = pick_extreme(l, loops, total, next);
        else
            total.value = CALC(l, rule->combine, total.value, next.value);
    }
    if (!rule->has_index || length == 1)
        return total.value;
    const Calc *both[] = {total.index, total.value, total.index};
    return calc_tuple(l, both + gives_index(loops), 2);
}

static bool is_unrolled(const Lowerer *l, const LazyLoops *loops, Size length)
{
    if (length.expr || length.value <= 1)
        return !length.expr && length.value >= 0;
    return rules[loops->reduction].combine &&
           length.value < MIN(l->config.unroll_reductions_threshold, BODY_LIMIT) &&
           !(device_is_cpu(loops->device) && size_is_one(size_list_product(loops->ranges)));
}

/* Each of its results, as loops that are taken as they stand. */
static void make_results(Lowerer *l, LazyLoops loops, bool unrolls, Lazy **results)
{
    const ReductionRule *rule = &rules[loops.reduction];
    if (rule->has_index && !unrolls && loops.reduction_ranges.count > 1) {
        Size place = index_flatten(reduction_variables(l, &loops), loops.reduction_ranges);
        loops.body =
            calc_tuple(l, (const Calc *[]){loops.body, calc_index(l, place, DTYPE_LONG)}, 2);
    }
    Lineage *lineage = l->lineage;
    for (int i = 0; i < rule->result_count; i++) {
        loops.result_index = i;
        if (gives_index(&loops))
            loops.dtype = DTYPE_LONG;
        l->lineage = lineage;
        results[i] =
            unrolls
                ? lazy_pointwise(l, loops.device, loops.dtype, loops.ranges,
                                 unroll(l, &loops, size_list_product(loops.reduction_ranges).value))
                : lazy_from_loops(l, loops);
        if (!unrolls && rule->result_count > 1)
            lazy_store(l, results[i], STORED_REDUCTION);
    }
}

/* Splitting. */

/* A reduction of a whole tensor follows it in memory. This stores the tensor to find out how. */
static int dense_dimension(Lowerer *l, const Lazy *input, Size length)
{
    if (!input || !size_same(size_list_product(input->sizes), length))
        return -1;
    lazy_store(l, input, STORED_SPLIT_INPUT);
    if (!lazy_has_layout(input))
        return -1;
    const Tensor *layout = lazy_decide_layout(l, input);
    for (int d = 0; d < layout->rank - 1; d++) {
        if (size_is_one(layout->strides[d]))
            return d;
    }
    return -1;
}

/* The same reduction with a result for each of the `parts`. The caller gives it a body. */
static LazyLoops with_parts(Lowerer *l, LazyLoops loops, SizeList parts, SizeList part_ranges)
{
    loops.ranges = size_list_join(l->scope, loops.ranges, parts);
    loops.reduction_ranges = part_ranges;
    if (dtype_is_narrow(loops.dtype))
        loops.dtype = DTYPE_FLOAT;
    return loops;
}

static const Calc *body_at(Lowerer *l, const LazyLoops *loops, SizeList reduced)
{
    return calc_at(l, loops->body,
                   size_list_join(l->scope, loop_variables(l, loops->ranges), reduced));
}

static LazyLoops split_evenly(Lowerer *l, const LazyLoops *loops, const Lazy *input, Size parts)
{
    SizeList ranges = loops->reduction_ranges;
    Size length = size_list_product(ranges);
    Size part = index_floor_div(size_add(length, size_sub(parts, size_of(1))), parts);
    LazyLoops first = with_parts(l, *loops, SIZES(l, parts), SIZES(l, part));
    SizeList variables = all_variables(l, &first);
    Size place = size_add(size_mul(part, variables.items[loops->ranges.count]),
                          variables.items[loops->ranges.count + 1]);

    int dense = dense_dimension(l, input, length), last = ranges.count - 1;
    bool moves_dense = dense >= 0 && dense < last;
    if (moves_dense)
        ranges = sizes_insert(l, sizes_remove(l, ranges, dense), last, ranges.items[dense]);
    SizeList at = reshape_coordinates(l, ranges, SIZES(l, length), SIZES(l, place));
    if (moves_dense)
        at = sizes_insert(l, sizes_remove(l, at, last), dense, at.items[last]);
    first.body = body_at(l, loops, at);

    if (!size_known_multiple(length, parts)) {
        const Calc *is_inside =
            CALC(l, "lt", calc_index(l, place, DTYPE_INT), calc_index(l, length, DTYPE_INT));
        first.body = calc_masked(l, is_inside, first.body, 0);
        if (first.reduction == REDUCE_WELFORD)
            first.reduction = REDUCE_WELFORD_COMBINE;
    }
    return first;
}

/* Its first step can then share the earlier reduction's loops. */
static LazyLoops split_like(Lowerer *l, const LazyLoops *loops, const LazyLoops *earlier)
{
    LazyLoops first = with_parts(l, *loops, earlier->sizes, earlier->reduction_ranges);
    SizeList variables = all_variables(l, &first);
    SizeList sizes = size_list_join(l->scope, earlier->sizes, earlier->reduction_ranges);
    SizeList at = size_list_slice(variables, loops->ranges.count, variables.count);
    first.body = body_at(l, loops, reshape_coordinates(l, loops->reduction_ranges, sizes, at));
    return first;
}

static ReductionHint second_hint(const LazyLoops *loops, int64_t parts)
{
    int64_t results = size_hint(size_list_product(loops->ranges));
    bool is_tiny = (parts <= 512 && results <= 512) || (parts <= 1024 && results <= 256);
    return parts > 0 && is_tiny && loops->hint == HINT_OUTER ? HINT_OUTER_TINY : loops->hint;
}

static void reduce_in_steps(Lowerer *l, LazyLoops loops, LazyLoops first, int64_t parts,
                            Lazy **results)
{
    int count = rules[loops.reduction].result_count;
    Lazy *partial[3] = {0};
    if (loops.reduction == REDUCE_ONLINE_SOFTMAX)
        make_results(l, first, false, partial);
    else
        lazy_reduce_to_several(l, first, NULL, partial);

    LazyLoops second = loops;
    second.reduction_ranges = size_list_slice(first.ranges, loops.ranges.count, first.ranges.count);
    second.hint = second_hint(&loops, parts);
    const Calc *values[3];
    for (int i = 0; i < count; i++) {
        int buffer = lazy_store(l, partial[i], STORED_PARTIAL);
        lowerer_buffer(l, buffer)->reason = STORED_PARTIAL;
        values[i] = lazy_body(l, partial[i]);
    }
    second.body = count == 1 ? values[0] : calc_tuple(l, values, count);
    if (count == 1 && parts > 1 && partial[0]->backing->loops->reduction &&
        l->config.triton_mix_order_reduction)
        partial[0]->backing->loops->unsplit = arena_copy(l->arena, &loops, sizeof loops);
    if (count == 3) {
        second.reduction = REDUCE_WELFORD_COMBINE;
        lazy_reduce_to_several(l, second, NULL, results);
    } else {
        make_results(l, second, false, results);
    }
}

void lazy_reduce_to_several(Lowerer *l, LazyLoops loops, Lazy *input, Lazy **results)
{
    loops.kind = OPERATION_REDUCTION;
    if (is_unrolled(l, &loops, size_list_product(loops.reduction_ranges))) {
        make_results(l, loops, true, results);
        return;
    }
    ReductionHint hint;
    const LazyLoops *earlier = NULL;
    int64_t parts = reduction_plan_split(l, &loops, input, &hint, &earlier);
    if (loops.hint == HINT_DEFAULT)
        loops.hint = hint;
    if (parts > 1)
        reduce_in_steps(l, loops, split_evenly(l, &loops, input, size_of(parts)), parts, results);
    else if (parts == SPLIT_AS_INPUT && loops.reduction != REDUCE_ONLINE_SOFTMAX)
        reduce_in_steps(l, loops, split_like(l, &loops, earlier), parts, results);
    else
        make_results(l, loops, false, results);
}

Lazy *lazy_reduce(Lowerer *l, LazyLoops loops, Lazy *input)
{
    Lazy *results[3] = {0};
    lazy_reduce_to_several(l, loops, input, results);
    return results[0];
}

Lazy *lazy_reduce_along(Lowerer *l, Lazy *x, ReductionType type, uint32_t mask, bool keeps)
{
    Lazy *result = lazy_reduce(l, reduction_along(l, x, type, mask, keeps), x);
    if (result->backing->loops->reduction)
        lazy_store(l, result, STORED_REDUCTION);
    return result;
}
