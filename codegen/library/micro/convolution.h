/* The loops of convolutions that are no products. */
#pragma once

#include "ir/dtype.h"

/* Along one axis of a convolution: some taps, and the pixel that the first of them falls on. */
typedef struct {
    int64_t first_tap, count, pixel;
} Reach;

typedef struct {
    Reach *reaches;               /* of each place of the result */
    int64_t tap_step, pixel_step; /* within a reach */
} AxisWindows;

/* One row of the result of a depthwise convolution, whose images are dense and channels-last. */
typedef struct {
    void *result; /* of Floats, but that a weight's gradient reads the image's dtype there */
    int64_t width, channels;
    /* These two start at the first row of the kernel that falls on the image. */
    const void *image;
    float *weight; /* its channels are padded to whole vectors */
    Dtype dtype;   /* of the image: Float or BFloat16 */
    int64_t image_width, kernel_height, kernel_width;
    int64_t line_pitch, weight_pitch; /* from one row of the kernel to the next */
    int64_t stride, padding;
    const float *bias; /* or NULL */
} DepthwiseRow;

/* Winograd's squares: the side of one of results, and of the input under it. */
enum { SQUARE_SIDE = 2, SQUARE_SPAN = SQUARE_SIDE + 2 };

/* From one square of pixels to another, for each of `channels`, which fill whole vectors. */
typedef void SquareTransform(float *const *to, const float *const *from, int64_t channels,
                             const float *bias);

typedef struct ConvolutionLoops {
    /* For these two the kernel is 3, 5 or 7 wide, with no gaps, and its stride is 1 or 2. The first
     * needs a vector's worth of channels. The second adds to the weight its gradient. */
    void (*slide_depthwise)(const DepthwiseRow *row);
    void (*correlate_depthwise)(const DepthwiseRow *row);
    /* For any kernel, which `across` describes in place of the stride and the padding. */
    void (*gather_depthwise)(const DepthwiseRow *row, const AxisWindows *across);

    SquareTransform *winograd_inputs, *winograd_outputs, *winograd_weights;
    /* The transposes of the last two, for a weight's gradient. The third adds to the taps. */
    SquareTransform *winograd_gradients, *winograd_taps, *winograd_more_taps;
    /* Adds the squares of each column of a panel to `sums`. */
    void (*add_squares)(float *sums, const float *panel, int64_t row_count, int64_t pitch);
} ConvolutionLoops;
