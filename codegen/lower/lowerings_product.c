/* Products as plain loops, for the dtypes and shapes that the library does not take. */
#include "codegen/lower/lowering.h"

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

/* Times the argument of that name, if the operator has one. */
static StepId scaled(Lowering *lowering, const Member *member, StepId term, const char *name)
{
    StepBuilder *builder = &lowering->builder;
    int place = overload_find(member->overload, name);
    return place < 0
               ? term
               : step_apply(builder, FORMULA_MUL, term,
                            lower_number(lowering, member, place, step_at(builder, term)->dtype));
}

/* A linear layer too, whose weight is the right factor transposed. */
StepId lower_matmul(Lowering *lowering, const Member *member, const Index *at)
{
    if (member_tensor(member, "scales") || member_tensor(member, "qScaleAndZeros"))
        return lower_refuse(lowering, member,
                            "has quantised operands that the library does not take");
    StepBuilder *builder = &lowering->builder;
    bool is_linear = member->overload->row->lowering == LOWER_LINEAR;
    int first = overload_first_factor(member->overload), rank = member->results[0].tensor->rank;
    const Tensor *left = member->arguments[first].tensor,
                 *right = member->arguments[first + 1].tensor;
    const Tensor *added = member_tensor(member, first ? "self" : "bias");
    Dtype working = element_working_dtype(member->results[0].tensor->dtype);
    if (working == DTYPE_BOOL || rank == RANK_LIMIT)
        return lower_refuse(lowering, member, "needs numbers");
    /* The sum is over one more dimension, after the result's own. */
    Size *sizes = ARENA_NEW(builder->arena, Size, rank + 1);
    sizes[rank] = left->sizes[left->rank - 1];
    Fold fold = fold_begin(lowering, sizes, rank + 1, UINT64_C(1) << rank,
                           lower_indices(lowering, at, rank));
    int batch_rank = rank - (left->rank > 1) - (right->rank > 1);
    Index summed = fold.at[rank], column = at[MAX(rank - 1, 0)];
    StepId a = factor_element(lowering, left, at, batch_rank, at[batch_rank], summed, summed);
    StepId b = factor_element(lowering, right, at, batch_rank, is_linear ? column : summed,
                              is_linear ? summed : column, summed);
    StepId term = step_apply(builder, FORMULA_MUL, step_cast(builder, a, working),
                             step_cast(builder, b, working));
    StepId sum = scaled(lowering, member, fold_end(lowering, &fold, FORMULA_ADD, term), "alpha");
    if (!added || member_real(member, "beta", 1) == 0) /* that hides even a NaN */
        return sum;
    StepId addend = step_cast(builder, lower_broadcast(lowering, added, at, rank), working);
    return step_apply(builder, FORMULA_ADD, sum, scaled(lowering, member, addend, "beta"));
}

/* A run of rows reads only its own factor. A run of terms is all of them, under a mask. */
StepId lower_grouped_product(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *left = member->arguments[0].tensor, *right = member->arguments[1].tensor,
                 *ends = member->arguments[2].tensor;
    int rank = member->results[0].tensor->rank;
    Size sizes[4], groups = ends->sizes[0];
    sizes[rank] = left->sizes[1];
    Fold fold = fold_begin(lowering, sizes, rank + 1, UINT64_C(1) << rank,
                           lower_indices(lowering, at, rank));
    bool splits_rows = right->rank == 3;
    Index row = at[rank - 2], summed = fold.at[rank];
    StepId group = lower_find_run(lowering, ends, splits_rows ? row : summed);
    StepId counts =
        splits_rows
            ? step_apply(builder, FORMULA_LT, group, lower_size(lowering, groups, DTYPE_LONG))
            : step_apply(builder, FORMULA_EQ, group, index_step(builder, at[0]));
    Index place[] = {
        index_of_step(builder, step_select(builder, counts, group, step_like(builder, group, 0)),
                      groups),
        summed, at[rank - 1]};
    StepId a = lower_working(lowering, left, (Index[]){row, summed});
    StepId term =
        step_apply(builder, FORMULA_MUL, a, lower_working(lowering, right, place + !splits_rows));
    return fold_end(lowering, &fold, FORMULA_ADD,
                    step_select(builder, counts, term, step_like(builder, term, 0)));
}

StepId lower_attention(Lowering *lowering, const Member *member, const Index *at)
{
    (void)at;
    return lower_refuse(lowering, member,
                        "runs only in the library, on Floats or 16-bit reals and with no dropout");
}
