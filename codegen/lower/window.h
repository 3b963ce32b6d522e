/* What pools and convolutions share with their gradients. */
#pragma once

#include "codegen/lower/lowering.h"

/* One window, along one dimension of an image of `size`. */
typedef struct {
    Index start;
    Size taps, dilation, size, padding;
    StepId end; /* of an adaptive window whose length varies, else -1 */
} Axis;

/* One tap of a window, as a sweep goes over them all. */
typedef struct {
    Fold fold;
    Index *at; /* in the tensor that the taps read */
    StepId counts;
} Tap;

/* The window at `at`, of the `count` that a pool has along that spatial dimension. */
Axis pool_axis(Lowering *lowering, const Member *member, int axis, Index at, Size size, Size count);
/* What an average over the window divides by, as a Long. */
StepId pool_divisor(Lowering *lowering, const Member *member, const Axis *axes, int count);

/* The taps are `count` further dimensions, after the `rank` of the result. The caller then moves
 * `at`, which starts as the result's place, and narrows `counts`. */
Tap taps_begin(Lowering *lowering, const Index *at, int rank, const Size *sizes, int count);
StepId taps_fold(Lowering *lowering, const Tap *tap, FormulaOp op, StepId element);
/* Has the tap read `place` along a dimension of that size, and count only if that is inside. */
void tap_move(Lowering *lowering, Tap *tap, int dim, Index place, Size size);
