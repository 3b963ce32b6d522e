/* Tiles of products, in registers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Terms of a sum. Their left factors start this far from the start of their row, and their right
 * ones in this row of the panel. */
typedef struct {
    int64_t offset, length, term;
} TermRun;

/* Where a row starts in the left factor, and which row of the result it gives. */
typedef struct {
    int64_t left, row;
} RowPlace;

/* Each step over the terms fetches a little of what comes next, so memory is never waited for.
 * That is lines of `length` bytes, `pitch` apart, of which the one at hand stops at `end`. */
typedef struct {
    uintptr_t at, end, step, length, pitch;
} Lookahead;

/* Some rows of a product, in the columns of one panel. */
typedef struct {
    int64_t row_count, column_count;
    float *result;
    int64_t result_pitch;
    const float *left;
    int64_t left_pitch;
    const RowPlace *places; /* of each row, where they are not evenly spaced; or NULL */
    const TermRun *runs;
    int run_count;
    const float *panel; /* a row for each term, padded to whole vectors */
    const float *bias;  /* or NULL */
    bool adds;          /* to what the result holds, and then the bias is not read */
    Lookahead *fetch;   /* or NULL */
    int64_t first_row;  /* of the places, that `result` points at */
    int64_t term_step;  /* between the left factors of a run, if they are not side by side */
} Strip;

typedef struct ProductLoops {
    void (*multiply)(const Strip *strip);
    /* The same, where each word of the factors is two BFloat16s, and counts as one term. Only some
     * processors with 512 bits can run it, and narrower loops have NULL. */
    void (*multiply_pairs)(const Strip *strip);
    /* Makes one row of such words of each two rows of Floats, in place. */
    void (*pair_rows)(float *panel, int64_t row_count, int64_t pitch);
    float (*sum_squares)(const float *numbers, int64_t count);
    void (*add)(float *sums, const float *terms, int64_t count);
} ProductLoops;
