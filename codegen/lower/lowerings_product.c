/* Products as plain loops, for the dtypes and shapes that the library does not take. */
#include "codegen/lower/lowering.h"

/* The sum that an element of the result takes: over one more dimension, after the result's own. */
static Fold begin_sum(Lowering *lowering, Size length, const Index *at, int rank)
{
    Size *sizes = ARENA_NEW(lowering->builder.arena, Size, rank + 1);
    sizes[rank] = length;
    return fold_begin(lowering, sizes, rank + 1, UINT64_C(1) << rank,
                      lower_indices(lowering, at, rank));
}

static StepId end_sum(Lowering *lowering, const Fold *fold, StepId a, StepId b, Dtype working)
{
    StepBuilder *builder = &lowering->builder;
    return fold_end(lowering, fold, FORMULA_ADD,
                    step_apply(builder, FORMULA_MUL, step_cast(builder, a, working),
                               step_cast(builder, b, working)));
}

/* A factor's element: at the result's place in the batch, and then at `row` and `column`. A vector
 * has only `summed`, which is one of those two. */
static StepId factor_element(Lowering *lowering, const Tensor *factor, const Index *at,
                             int batch_rank, Index row, Index column, Index summed)
{
    if (factor->rank == 1)
        return lower_element(lowering, factor, &summed);
    Index *own = lower_indices(lowering, NULL, batch_rank + 2);
    memcpy(own, at, sizeof(Index) * (size_t)batch_rank);
    own[batch_rank] = row;
    own[batch_rank + 1] = column;
    return lower_broadcast(lowering, factor, own, batch_rank + 2);
}

StepId lower_matmul(Lowering *lowering, const Member *member, int result, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    int first = overload_first_factor(member->overload);
    const Tensor *left = member->arguments[first].tensor,
                 *right = member->arguments[first + 1].tensor;
    const Tensor *shape = member->results[result].tensor,
                 *added = first ? member->arguments[0].tensor : NULL;
    Dtype working = element_working_dtype(shape->dtype);
    if (working == DTYPE_BOOL || shape->rank == RANK_LIMIT)
        return lower_refuse(lowering, member, "needs numbers");
    int batch_rank = shape->rank - (left->rank > 1) - (right->rank > 1);
    Fold fold = begin_sum(lowering, left->sizes[left->rank - 1], at, shape->rank);
    Index summed = fold.at[shape->rank];
    StepId a = factor_element(lowering, left, at, batch_rank, at[batch_rank], summed, summed);
    StepId b = factor_element(lowering, right, at, batch_rank, summed, at[MAX(shape->rank - 1, 0)],
                              summed);
    StepId sum = end_sum(lowering, &fold, a, b, working);
    if (!added)
        return sum;
    sum = step_apply(
        builder, FORMULA_MUL, sum,
        lower_number(lowering, member, overload_find(member->overload, "alpha"), working));
    if (member_real(member, "beta", 1) == 0) /* that hides even a NaN */
        return sum;
    StepId addend = step_cast(builder, lower_broadcast(lowering, added, at, shape->rank), working);
    StepId beta = lower_number(lowering, member, overload_find(member->overload, "beta"), working);
    return step_apply(builder, FORMULA_ADD, sum, step_apply(builder, FORMULA_MUL, addend, beta));
}

StepId lower_linear(Lowering *lowering, const Member *member, int result, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *self = member->arguments[0].tensor, *weight = member->arguments[1].tensor;
    const Tensor *shape = member->results[result].tensor, *bias = member_tensor(member, "bias");
    Dtype working = element_working_dtype(shape->dtype);
    if (working == DTYPE_BOOL || shape->rank == RANK_LIMIT)
        return lower_refuse(lowering, member, "needs numbers");
    Fold fold = begin_sum(lowering, self->sizes[self->rank - 1], at, shape->rank);
    Index summed = fold.at[shape->rank], *own = lower_indices(lowering, at, self->rank - 1);
    own[self->rank - 1] = summed;
    StepId a = lower_element(lowering, self, own);
    StepId sum = end_sum(
        lowering, &fold, a,
        factor_element(lowering, weight, at, 0, at[self->rank - 1], summed, summed), working);
    return bias ? step_apply(
                      builder, FORMULA_ADD, sum,
                      step_cast(builder, lower_broadcast(lowering, bias, at, shape->rank), working))
                : sum;
}

StepId lower_attention(Lowering *lowering, const Member *member, int result, const Index *at)
{
    (void)result;
    (void)at;
    return lower_refuse(lowering, member,
                        "runs only in the library, on Floats and with no dropout");
}
