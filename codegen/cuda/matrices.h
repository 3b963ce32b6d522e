/* The layouts that cuBLASLt takes, of an operand whose last two dimensions are matrices. The
 * library goes by these rules, and so do the estimates. */
#pragma once

#include "codegen/loops/routine.h"

static inline RoutineOperand matrices_transposed(RoutineOperand matrices)
{
    RoutineOperand turned = matrices;
    for (int i = 0, row = matrices.rank - 2; i < 2; i++) {
        turned.sizes[row + i] = matrices.sizes[row + 1 - i];
        turned.strides[row + i] = matrices.strides[row + 1 - i];
    }
    return turned;
}

/* The leading dimension, or 0 unless it is column-major. */
static inline int64_t matrices_pitch(RoutineOperand matrices)
{
    const int64_t *sizes = matrices.sizes + matrices.rank - 2,
                  *strides = matrices.strides + matrices.rank - 2;
    int64_t between = sizes[1] == 1 ? sizes[0] : strides[1];
    return (sizes[0] == 1 || strides[0] == 1) && between >= sizes[0] ? between : 0;
}

/* Whether they are laid out by rows or by columns. */
static inline bool matrices_suit_cublas(const RoutineOperand *matrices)
{
    return matrices_pitch(*matrices) || matrices_pitch(matrices_transposed(*matrices));
}

/* Gives it rank 3, or false if its batch is not evenly spaced. */
static inline bool matrices_join_batch(RoutineOperand *matrices)
{
    int row = matrices->rank - 2;
    const int64_t *sizes = matrices->sizes, *strides = matrices->strides;
    int64_t count = 1, stride = 0;
    for (int d = row - 1; d >= 0; count *= sizes[d--]) {
        stride = count == 1 ? strides[d] : stride;
        if (sizes[d] > 1 && strides[d] != count * stride)
            return false;
    }
    *matrices = (RoutineOperand){matrices->dtype,
                                 matrices->buffer,
                                 3,
                                 {count, sizes[row], sizes[row + 1]},
                                 {count > 1 ? stride : 0, strides[row], strides[row + 1]}};
    return true;
}
