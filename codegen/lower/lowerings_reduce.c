/* Reductions. */
#include <math.h>

#include "codegen/lower/lowering.h"

/* A row of the argument: the elements that give one of the result. */
typedef struct {
    Lowering *lowering;
    const Tensor *self;
    uint64_t dims;
    const Index *at;
    Dtype dtype; /* that the elements are converted to first */
} Row;

static Row row_of(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *self = member->arguments[0].tensor, *result = member->results[0].tensor;
    uint64_t dims =
        overload_reduced_dims(member->overload, member_argument(member, "dim"), self->rank);
    Index *own = lower_indices(lowering, NULL, self->rank);
    for (int d = 0, kept = 0; d < self->rank; d++) {
        if (!(dims >> d & 1))
            own[d] = at[result->rank == self->rank ? d : kept++];
    }
    return (Row){lowering, self, dims, own,
                 member_argument(member, "dtype").kind == DATUM_INT ? result->dtype : self->dtype};
}

static Fold row_begin(const Row *row)
{
    return fold_begin(row->lowering, row->self->sizes, row->self->rank, row->dims, row->at);
}

static StepId row_element(const Row *row, const Fold *fold, Dtype working)
{
    StepBuilder *builder = &row->lowering->builder;
    return step_cast(
        builder, step_cast(builder, lower_element(row->lowering, row->self, fold->at), row->dtype),
        working);
}

static StepId row_fold(const Row *row, FormulaOp op, Dtype working)
{
    Fold fold = row_begin(row);
    return fold_end(row->lowering, &fold, op, row_element(row, &fold, working));
}

static Dtype working_dtype(const Member *member)
{
    return element_working_dtype(member->results[0].tensor->dtype);
}

StepId lower_fold(Lowering *lowering, const Member *member, const Index *at)
{
    Row row = row_of(lowering, member, at);
    FormulaOp op = member->overload->row->op;
    return row_fold(&row, op, formula_op_is_bitwise(op) ? DTYPE_BOOL : working_dtype(member));
}

StepId lower_mean(Lowering *lowering, const Member *member, const Index *at)
{
    Row row = row_of(lowering, member, at);
    if (!dtype_is_floating(row.dtype))
        return lower_refuse(lowering, member, "needs reals");
    return fold_mean(lowering, row.self, row.dims, row.at, row.dtype);
}

/* A second sweep finds the first place that holds the extreme, which is a NaN if any is. */
static StepId place_of(const Row *row, StepId extreme)
{
    Lowering *lowering = row->lowering;
    StepBuilder *builder = &lowering->builder;
    Fold fold = row_begin(row);
    Index place = {0};
    for (int d = 0; d < row->self->rank; d++) {
        if (row->dims >> d & 1)
            place = index_add(builder, fold.at[d], place, row->self->sizes[d]);
    }
    StepId element = row_element(row, &fold, step_at(builder, extreme)->dtype);
    StepId holds =
        step_apply(builder, FORMULA_OR, step_apply(builder, FORMULA_EQ, element, extreme),
                   step_apply(builder, FORMULA_NE, element, element));
    StepId elsewhere = step_constant(builder, datum_int(INT64_MAX), DTYPE_LONG);
    return fold_end(lowering, &fold, FORMULA_MIN,
                    step_select(builder, holds, index_step(builder, place), elsewhere));
}

StepId lower_extreme(Lowering *lowering, const Member *member, const Index *at)
{
    Row row = row_of(lowering, member, at);
    const Overload *overload = member->overload;
    if (is_empty(row.self))
        return lower_refuse(lowering, member, "has no elements to choose from");
    StepId extreme = row_fold(&row, overload->row->op, element_working_dtype(row.dtype));
    return lowering->maker->result == 1 || overload->row->promotion == PROMOTE_INDEX
               ? place_of(&row, extreme)
               : extreme;
}

StepId lower_variance(Lowering *lowering, const Member *member, const Index *at)
{
    Row row = row_of(lowering, member, at);
    if (!dtype_is_floating(row.dtype))
        return lower_refuse(lowering, member, "needs reals");
    double correction = member_real(member, "correction", member_real(member, "unbiased", 1));
    Moments moments = fold_moments(lowering, row.self, row.dims, row.at, correction);
    if (lowering->maker->result == 1)
        return moments.mean;
    StepId variance = moments.variance;
    return member->overload->row->lowering == LOWER_DEVIATION
               ? step_apply(&lowering->builder, FORMULA_SQRT, variance, 0)
               : variance;
}

StepId lower_log_sum_exp(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    Row row = row_of(lowering, member, at);
    StepId shift = row_fold(&row, FORMULA_MAX, working_dtype(member));
    StepId is_infinite =
        step_with(builder, FORMULA_EQ, step_apply(builder, FORMULA_ABS, shift, 0), INFINITY);
    shift = step_select(builder, is_infinite, step_like(builder, shift, 0), shift);
    Fold fold = row_begin(&row);
    StepId shifted =
        step_apply(builder, FORMULA_SUB, row_element(&row, &fold, working_dtype(member)), shift);
    StepId total =
        fold_end(lowering, &fold, FORMULA_ADD, step_apply(builder, FORMULA_EXP, shifted, 0));
    return step_apply(builder, FORMULA_ADD, step_apply(builder, FORMULA_LOG, total, 0), shift);
}

StepId lower_vector_norm(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    Row row = row_of(lowering, member, at);
    double order = member_real(member, "p", member_real(member, "ord", 2));
    if (!dtype_is_floating(row.dtype) || (isinf(order) && is_empty(row.self)))
        return lower_refuse(lowering, member, "needs some reals");
    Fold fold = row_begin(&row);
    StepId size =
        step_apply(builder, FORMULA_ABS, row_element(&row, &fold, working_dtype(member)), 0);
    if (isinf(order))
        return fold_end(lowering, &fold, order > 0 ? FORMULA_MAX : FORMULA_MIN, size);
    if (order == 0)
        return fold_end(lowering, &fold, FORMULA_ADD,
                        step_cast(builder, step_with(builder, FORMULA_NE, size, 0), DTYPE_LONG));
    StepId total =
        fold_end(lowering, &fold, FORMULA_ADD, step_with(builder, FORMULA_POW, size, order));
    return order == 2 ? step_apply(builder, FORMULA_SQRT, total, 0)
                      : step_with(builder, FORMULA_POW, total, 1 / order);
}
