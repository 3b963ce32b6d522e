/* The loops of attention. */
#pragma once

#include <stdint.h>

typedef struct AttentionLoops {
    /* Of `scale` times the scores plus a `bias` that may be NULL. Leaves the numerators of their
     * softmax, and gives the sum of those, which is 0 if every score is hidden. It
     * fills the last vector up with zeros. */
    float (*exponentiate)(float *scores, int64_t count, float scale, const float *bias);
    void (*scale)(float *row, int64_t count, float factor);
} AttentionLoops;
