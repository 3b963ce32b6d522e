/* Tiles of products, in registers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Terms of a sum whose left factors lie side by side, this far from the start of their row. */
typedef struct {
    int64_t offset, length;
} TermRun;

/* Some rows of a product, in the columns of one panel. */
typedef struct {
    int64_t row_count, column_count;
    float *result;
    int64_t result_pitch;
    const float *left;
    int64_t left_pitch;
    const int64_t *left_offsets; /* of each row, in place of a pitch; or NULL */
    const TermRun *runs;
    int run_count;
    const float *panel; /* a row for each term, padded to whole vectors */
    const float *bias;  /* or NULL */
    bool adds;          /* to what the result holds, and then the bias is not read */
    const float *ahead; /* as much as of `panel` is fetched from here for later; or NULL */
} Strip;

typedef struct ProductLoops {
    void (*multiply)(const Strip *strip);
    float (*sum_squares)(const float *numbers, int64_t count);
} ProductLoops;
