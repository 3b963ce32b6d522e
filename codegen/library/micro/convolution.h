/* The loops of convolutions that are no products. */
#pragma once

#include <stdint.h>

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

typedef struct ConvolutionLoops {
    void (*convolve_depthwise)(const DepthwiseRow *row);
    SquareTransform *winograd_inputs, *winograd_outputs;
} ConvolutionLoops;
