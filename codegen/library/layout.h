/* Questions about an operand's strides. */
#pragma once

#include "codegen/loops/routine.h"

/* Less work than this, in elements or in terms of sums, is not worth waking the threads for. */
enum { PARALLEL_ELEMENTS = 1 << 14, PARALLEL_TERMS = 1 << 19 };

static inline bool layout_is_given(const RoutineOperand *operand)
{
    return operand->dtype != DTYPE_UNKNOWN;
}

/* The number of elements from the first to the last. */
int64_t layout_span(const RoutineOperand *operand);
/* Of the `index`th place, in row-major order, along the first `rank` dimensions. */
int64_t layout_offset(const RoutineOperand *operand, int rank, int64_t index);
/* For two of the same sizes. The stride of a size of 1 does not count. */
bool layout_strides_match(const RoutineOperand *a, const RoutineOperand *b);
/* In any order of the dimensions. */
bool layout_is_dense(const RoutineOperand *operand);

/* Dense and row-major, but for the dimension `innermost`. */
RoutineOperand layout_dense(const RoutineOperand *operand, int innermost);
/* Dense and row-major, but that a stride of 0 stays, and the last dimension is dense. */
RoutineOperand layout_unrepeated(const RoutineOperand *operand);
/* Dense and row-major, with a matrix that the batch shares held only once. */
RoutineOperand layout_matrices(const RoutineOperand *batch);
