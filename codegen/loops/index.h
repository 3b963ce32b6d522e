/* Arithmetic on indices. They stay linear in the loop counters wherever they can, since that is
 * what lets loops merge and lanes load together. */
#pragma once

#include "codegen/loops/steps.h"

typedef struct {
    Size low, high; /* both included */
} Bounds;

static inline Index index_fixed(Size offset)
{
    return (Index){offset};
}

static inline Index index_plus(Index index, Size amount)
{
    index.offset = size_add(index.offset, amount);
    return index;
}

static inline Index index_minus(Index index, Size amount)
{
    index.offset = size_sub(index.offset, amount);
    return index;
}

Index index_of_loop(StepBuilder *builder, int loop);
/* Of a Long step whose value is known to be at least 0, and less than `count`. */
Index index_of_step(StepBuilder *builder, StepId step, Size count);
/* a + b * scale */
Index index_add(StepBuilder *builder, Index a, Index b, Size scale);
Bounds index_bounds(Index index);
/* Its value, as a Long step. */
StepId index_step(StepBuilder *builder, Index index);
/* The nearest index that is at least 0 and less than `size`. */
Index index_clamp(StepBuilder *builder, Index index, Size size);

/* Splits it into quotient * divisor + remainder, with the remainder not negative and as small as
 * linear terms can make it. True if the remainder is then always less than the divisor. */
bool index_divide(StepBuilder *builder, Index index, Size divisor, Index *quotient,
                  Index *remainder);
/* Finishes such a split with steps that divide. */
void index_carry(StepBuilder *builder, Size divisor, Index *quotient, Index *remainder);
