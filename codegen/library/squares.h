/* The squares that Winograd's method cuts a convolution's result into. */
#pragma once

#include "codegen/library/micro/convolution.h"
#include "codegen/library/session.h"

enum {
    POINTS = SQUARE_SPAN * SQUARE_SPAN,
    TAPS = 9,
    /* The reach is the length of one factor's longest vector, times that of the other's. By Cauchy
     * and Schwarz no partial sum at a point passes 4 times the reach, so under this limit no
     * rounding of one passes 2^-15. */
    REACH_LIMIT = 256,
    SKEW = 16, /* keeps the points of one square out of each other's sets of the cache */
};

typedef struct {
    int64_t down, across, count;
} Squares;

static inline Squares squares_of(const RoutineOperand *result)
{
    int64_t down = divide_up(result->sizes[2], SQUARE_SIDE),
            across = divide_up(result->sizes[3], SQUARE_SIDE);
    return (Squares){down, across, result->sizes[0] * down * across};
}

/* Where the first pixel of a square is. */
typedef struct {
    int64_t image, y, x;
} Corner;

static inline Corner square_corner(const Squares *squares, int64_t square)
{
    int64_t line = square / squares->across;
    return (Corner){line / squares->down, line % squares->down * SQUARE_SIDE,
                    square % squares->across * SQUARE_SIDE};
}

/* That of the pixels of the image that it reads. */
static inline Corner square_window(const Routine *routine, Corner corner)
{
    return (Corner){corner.image, corner.y - routine_margin(routine, 0, false),
                    corner.x - routine_margin(routine, 1, false)};
}

/* The pixels of a square of a dense image, with `outside` for those that it lacks. */
static inline void square_pixels(const RoutineOperand *image, float *data, Corner corner, int side,
                                 float *outside, float **pixels)
{
    for (int64_t y = corner.y; y < corner.y + side; y++) {
        for (int64_t x = corner.x; x < corner.x + side; x++) {
            bool is_inside = y >= 0 && y < image->sizes[2] && x >= 0 && x < image->sizes[3];
            *pixels++ = is_inside ? data + corner.image * image->strides[0] +
                                        y * image->strides[2] + x * image->strides[3]
                                  : outside;
        }
    }
}
