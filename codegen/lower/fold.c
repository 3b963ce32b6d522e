/* Reductions, as sweeps. */
#include <math.h>

#include "codegen/lower/lowering.h"

/* A longer sum of Floats is kept in a Double, or its rounding errors would show. A GPU deals
 * its terms out to many threads, and may be slow at Doubles. */
enum { FLOAT_SUM_LIMIT = 1 << 14 };

/* A lowering that is asked again about the same row gets the same loops, and so the same steps. */
static MapEntry *sweep_entry(Lowering *lowering, int rank, uint64_t dims, const Index *at)
{
    int64_t head[] = {(intptr_t)lowering->maker->member, lowering->fold_count++};
    buffer_truncate(&lowering->key, 0);
    buffer_append(&lowering->key, head, sizeof head);
    for (int d = 0; d < rank; d++) {
        if (!(dims >> d & 1))
            index_spell(&at[d], &lowering->key);
    }
    return map_insert(&lowering->sweeps, lowering->key.data, lowering->key.length);
}

Fold fold_begin(Lowering *lowering, const Size *sizes, int rank, uint64_t dims, const Index *at)
{
    Nest *nest = lowering->builder.nest;
    MapEntry *entry = sweep_entry(lowering, rank, dims, at);
    if (entry->pointer)
        return *(const Fold *)entry->pointer;
    Fold fold = {0, size_of(1), lower_indices(lowering, at, rank)};
    for (int d = 0; d < rank; d++) {
        if (!(dims >> d & 1))
            continue;
        fold.count = size_mul(fold.count, sizes[d]);
        fold.at[d] = (Index){0};
        if (nest->loops.count >= LOOP_LIMIT - 1) {
            lower_tangle(lowering);
        } else if (size_exceeds(sizes[d], 1)) {
            fold.sweep = fold.sweep ? fold.sweep : nest->loops.count + 1;
            vec_push(&nest->loops, (Loop){sizes[d], fold.sweep});
            fold.at[d] = index_of_loop(&lowering->builder, nest->loops.count - 1);
        }
    }
    entry->pointer = arena_copy(lowering->builder.arena, &fold, sizeof fold);
    return fold;
}

FormulaOp fold_op(FormulaOp op, Dtype dtype)
{
    if (dtype != DTYPE_BOOL)
        return op;
    return op == FORMULA_MIN || op == FORMULA_MUL || op == FORMULA_AND ? FORMULA_AND : FORMULA_OR;
}

Datum fold_identity(FormulaOp op, Dtype dtype)
{
    if (op != FORMULA_MIN && op != FORMULA_MAX)
        return element_convert(datum_int(op == FORMULA_MUL || op == FORMULA_AND), dtype);
    if (dtype_is_floating(dtype))
        return datum_float(op == FORMULA_MIN ? INFINITY : -INFINITY);
    return datum_int(op == FORMULA_MIN ? INT64_MAX : INT64_MIN);
}

StepId fold_end(Lowering *lowering, const Fold *fold, FormulaOp op, StepId element)
{
    StepBuilder *builder = &lowering->builder;
    Dtype dtype = element_working_dtype(step_at(builder, element)->dtype);
    op = fold_op(op, dtype);
    if (size_is(fold->count, 0))
        return step_constant(builder, fold_identity(op, dtype), dtype);
    if (!fold->sweep)
        return step_cast(builder, element, dtype);
    bool is_long = op == FORMULA_ADD && dtype == DTYPE_FLOAT && !lowering->options.is_for_gpu &&
                   size_exceeds(fold->count, FLOAT_SUM_LIMIT);
    Dtype held = is_long ? DTYPE_DOUBLE : dtype;
    Step reduce = {STEP_REDUCE,
                   op,
                   held,
                   1,
                   {step_cast(builder, element, held)},
                   fold->sweep,
                   fold_identity(op, held)};
    return step_cast(builder, step_add(builder, reduce), dtype);
}

StepId fold_mean(Lowering *lowering, const Tensor *tensor, uint64_t dims, const Index *at,
                 Dtype real)
{
    StepBuilder *builder = &lowering->builder;
    Fold fold = fold_begin(lowering, tensor->sizes, tensor->rank, dims, at);
    StepId sum = fold_end(lowering, &fold, FORMULA_ADD,
                          step_cast(builder, lower_element(lowering, tensor, fold.at), real));
    return step_apply(builder, FORMULA_DIV, sum,
                      lower_size(lowering, fold.count, step_at(builder, sum)->dtype));
}

static StepId first_of_row(Lowering *lowering, const Tensor *tensor, uint64_t dims, const Index *at,
                           Dtype real)
{
    Index *start = lower_indices(lowering, at, tensor->rank);
    for (int d = 0; d < tensor->rank; d++) {
        if (dims >> d & 1)
            start[d] = (Index){0};
    }
    return step_cast(&lowering->builder, lower_element(lowering, tensor, start), real);
}

static StepId per_element(Lowering *lowering, const Fold *fold, StepId total, double correction)
{
    StepBuilder *builder = &lowering->builder;
    StepId count = lower_size(lowering, fold->count, step_at(builder, total)->dtype);
    if (correction != 0)
        count =
            step_with(builder, FORMULA_MAX, step_with(builder, FORMULA_SUB, count, correction), 0);
    return step_apply(builder, FORMULA_DIV, total, count);
}

StepId fold_centre(Lowering *lowering, const Tensor *tensor, uint64_t dims, const Index *at,
                   Dtype real)
{
    StepBuilder *builder = &lowering->builder;
    StepId first = first_of_row(lowering, tensor, dims, at, real);
    Fold fold = fold_begin(lowering, tensor->sizes, tensor->rank, dims, at);
    StepId element = step_cast(builder, lower_element(lowering, tensor, fold.at), real);
    StepId sum =
        fold_end(lowering, &fold, FORMULA_ADD, step_apply(builder, FORMULA_SUB, element, first));
    return step_apply(builder, FORMULA_ADD, first, per_element(lowering, &fold, sum, 0));
}

StepId fold_spread(Lowering *lowering, const Tensor *tensor, uint64_t dims, const Index *at,
                   StepId centre, double correction)
{
    StepBuilder *builder = &lowering->builder;
    Dtype real = step_at(builder, centre)->dtype;
    Fold fold = fold_begin(lowering, tensor->sizes, tensor->rank, dims, at);
    StepId distance = step_cast(builder, lower_element(lowering, tensor, fold.at), real);
    if (!step_is_number(builder, centre, 0))
        distance = step_apply(builder, FORMULA_SUB, distance, centre);
    StepId squares = fold_end(lowering, &fold, FORMULA_ADD,
                              step_apply(builder, FORMULA_MUL, distance, distance));
    return per_element(lowering, &fold, squares, correction);
}

/* Narrower reals need only one sweep. The first of n elements is at most sqrt(n) deviations from
 * their mean, so squares of distances from it cancel in no more than the bits that a Double adds.
 */
Moments fold_moments(Lowering *lowering, const Tensor *tensor, uint64_t dims, const Index *at,
                     double correction)
{
    StepBuilder *builder = &lowering->builder;
    if (tensor->dtype == DTYPE_DOUBLE) {
        StepId mean = fold_centre(lowering, tensor, dims, at, DTYPE_DOUBLE);
        return (Moments){mean, fold_spread(lowering, tensor, dims, at, mean, correction)};
    }
    StepId first = first_of_row(lowering, tensor, dims, at, DTYPE_DOUBLE);
    Fold fold = fold_begin(lowering, tensor->sizes, tensor->rank, dims, at);
    StepId element = step_cast(builder, lower_element(lowering, tensor, fold.at), DTYPE_DOUBLE);
    StepId distance = step_apply(builder, FORMULA_SUB, element, first);
    StepId sum = fold_end(lowering, &fold, FORMULA_ADD, distance);
    StepId squares = fold_end(lowering, &fold, FORMULA_ADD,
                              step_apply(builder, FORMULA_MUL, distance, distance));
    StepId shift = per_element(lowering, &fold, sum, 0);
    if (!size_is(fold.count, 0))
        squares =
            step_apply(builder, FORMULA_SUB, squares, step_apply(builder, FORMULA_MUL, sum, shift));
    return (Moments){
        step_apply(builder, FORMULA_ADD, first, shift),
        per_element(lowering, &fold, step_with(builder, FORMULA_MAX, squares, 0), correction)};
}
