/* How a Triton kernel cuts its elements into the axes of its grid, as far as that decides fusion.
 */
#pragma once

#include "analysis/inductor/schedule/internal.h"

enum { PIECE_LIMIT = 64, DIGIT_LIMIT = 16 };

/* The part of a loop that lies along one of a kernel's axes. */
typedef struct {
    int loop, axis;
    Size size;
} LoopPiece;

typedef struct {
    LoopPiece items[PIECE_LIMIT]; /* from the outermost in */
    int count;
} LoopPieces;

/* Lays loops along axes, in order, cutting a loop where an axis ends. False if that leaves a
 * remainder. */
bool loops_cut(SizeList loops, SizeList axes, LoopPieces *pieces);
/* Whether a single's loops can be laid along those axes. */
bool single_fits(const Group *single, SizeList axes);
/* The same, but that pointwise work on a reduction's results may leave out its `row_width`. */
bool singles_fit(GroupSpan singles, SizeList axes, Size row_width);
/* An index over `loops`, in terms of a variable for each axis. */
bool index_along_axes(IndexScope *scope, Size index, SizeList loops, SizeList axes, Size *result);

/* The one or two axes that pointwise work would get, going by its strides alone. */
SizeList tiling_choose(Scheduler *scheduler, GroupSpan singles);
SizeList tiling_of(Scheduler *scheduler, Group *group);

/* coefficient * (variable // divisor % modulus) */
typedef struct {
    int64_t coefficient;
    Size divisor, modulus;
    bool has_modulus;
} IndexDigit;

/* Reads an index as a sum of digits of one variable. Gives their number; or 0, if it is not one. */
int index_digits(Size index, Size variable, IndexDigit digits[DIGIT_LIMIT]);

/* coalescing.c: the tiles that a kernel gets in the end, by which accesses would be contiguous. */
typedef struct {
    double cost;   /* its bytes, the scattered ones weighing more; NAN if it cannot be told */
    bool is_tiled; /* it has more axes than its rows and their width */
} CoalescedTiling;

CoalescedTiling coalescing_choose(Scheduler *scheduler, GroupSpan singles);

/* A tile is best a multiple of a warp. */
static inline bool tile_is_good(Size size)
{
    return size_hint(size) >= 32 && size_hint(size) % 32 == 0;
}
