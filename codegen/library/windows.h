/* What each pixel of a convolution's result reads of the image.
 *
 * No padding is made, and no zero of it multiplied. Instead the pixels are sorted into patches by
 * which taps of the kernel fall on the image: the middle is one patch, and each edge and corner
 * another. In a transposed convolution, the pixels between two of the image's have their own. */
#pragma once

#include "codegen/library/micro/convolution.h"
#include "codegen/library/micro/product.h"
#include "codegen/loops/routine.h"

AxisWindows window_axis(Arena *arena, const Routine *convolution, int axis);

typedef struct {
    int64_t number; /* in the kernel, counted in row-major order */
    int64_t offset; /* in the image, from the place of a row */
} PatchTap;

typedef struct {
    int64_t row_count, tap_count;
    RowPlace *places; /* in the order of their rows */
    PatchTap *taps;
} PixelPatch;

typedef struct {
    int64_t count;
    PixelPatch *items;
} Patches;

/* `image` has the strides that the offsets are in. */
Patches window_patches(Arena *arena, const Routine *convolution, const RoutineOperand *image);
/* How many of its rows come before that row of the result. */
int64_t patch_rank(const PixelPatch *patch, int64_t row);
