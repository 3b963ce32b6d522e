#include "codegen/library/micro/attention.h"

#include <math.h>

#include "codegen/library/micro/vector.h"

/* exp(x), for x <= 0. It passes a NaN on, and gives 0 in place of a subnormal number. */
INLINE Vector decay(Vector x)
{
    /* Adding this rounds to a whole number, and leaves its exponent field in the lowest bits. */
    const float shifter = 0x1.8p23F + 127;
    Vector shifted = x * 1.44269504F + shifter, n = shifted - shifter;
    Vector rest = x - n * 0x1.62ep-1F - n * 3.19461849e-05F;
    Vector tail = 0.0416663523F + rest * (0.00836679098F + rest * 0.00139411565F);
    Vector near = 1 + rest * (1 + rest * (0.5F + rest * (0.166665409F + rest * tail)));
    return vector_select(x < -87, vector_of(0), near * (Vector)((Bits)shifted << 23));
}

/* Leaves whole vectors, whose spare lanes are hidden scores. */
static float find_largest(float *scores, int64_t count, float scale, const float *bias)
{
    Vector largest = vector_of(-INFINITY);
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t lanes = MIN(count - i, LANES);
        Vector score = vector_load(scores + i, lanes) * scale;
        if (bias)
            score += vector_load(bias + i, lanes);
        if (lanes < LANES)
            score = vector_select(vector_first_lanes(lanes), score, vector_of(-INFINITY));
        vector_store(scores + i, score, LANES);
        largest = vector_larger(score, largest);
    }
    UNROLLED
    for (int half = LANES / 2; half; half /= 2)
        largest = vector_larger(largest, vector_swap(largest, half));
    return largest[0];
}

static float exponentiate(float *scores, int64_t count, float scale, const float *bias)
{
    float largest = find_largest(scores, count, scale, bias);
    float shift = largest == -INFINITY ? 0 : largest;
    Vector sum = vector_of(0);
    for (int64_t i = 0; i < count; i += LANES) {
        Vector numerator = decay(vector_load(scores + i, LANES) - shift);
        vector_store(scores + i, numerator, LANES);
        sum += numerator;
    }
    return vector_sum(sum);
}

static void scale(float *row, int64_t count, float factor)
{
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t lanes = MIN(count - i, LANES);
        vector_store(row + i, vector_load(row + i, lanes) * factor, lanes);
    }
}

const AttentionLoops FOR_WIDTH(attention_loops) = {exponentiate, scale};
