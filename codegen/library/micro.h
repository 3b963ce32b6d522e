/* The innermost loops of the routines. micro.c is compiled once for each width of vector. */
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

/* One row of the result of a depthwise convolution, whose images are dense and channels-last. Its
 * kernel is 3, 5 or 7 wide, with no gaps, and its stride is 1 or 2. */
typedef struct {
    float *result;
    int64_t width, channels;
    /* These two start at the first row of the kernel that falls on the image. */
    const float *image, *weight; /* the weight's channels are padded to whole vectors */
    int64_t image_width, kernel_height, kernel_width;
    int64_t line_pitch; /* from the image's row for one row of the kernel to that for the next */
    int64_t stride, padding;
    const float *bias; /* or NULL */
} DepthwiseRow;

/* Winograd's squares: the side of one of results, and of the input under it. */
enum { SQUARE_SIDE = 2, SQUARE_SPAN = SQUARE_SIDE + 2 };

/* From one square of pixels to another, for each of `channels`, which fill whole vectors. */
typedef void SquareTransform(float *const *to, const float *const *from, int64_t channels,
                             const float *bias);

typedef struct {
    int lanes;
    int widest; /* panel that leaves registers for enough rows, in vectors */
    void (*multiply)(const Strip *strip);
    void (*convolve_depthwise)(const DepthwiseRow *row);
    SquareTransform *winograd_inputs, *winograd_outputs;
    float (*sum_squares)(const float *numbers, int64_t count);
    /* Of `scale` times the scores plus a `bias` that may be NULL. Leaves the numerators of their
     * softmax, and gives the sum of those, which is 0 if every score is hidden. It
     * fills the last vector up with zeros. */
    float (*exponentiate)(float *scores, int64_t count, float scale, const float *bias);
    void (*scale)(float *row, int64_t count, float factor);
} Micro;

extern const Micro micro_128, micro_256, micro_512;
