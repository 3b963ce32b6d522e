#include "codegen/library/micro/convolution.h"

#include "codegen/library/micro/vector.h"

/* Depthwise convolutions */

enum { ROW_LIMIT = 8, TAP_LIMIT = 7 };

/* Each pixel of the image is loaded once for a row of the kernel, and goes into every sum that
 * wants it. The sums past the end of the result are dropped. */
INLINE void convolve_pixels(const DepthwiseRow *row, int64_t first, int64_t channel, int64_t lanes,
                            int taps, int stride)
{
    Vector sums[ROW_LIMIT], weights[TAP_LIMIT];
    int64_t channels = row->channels, padded = (channels + LANES - 1) / LANES * LANES;
    int64_t left = first * stride - row->padding;
    uint64_t image_width = (uint64_t)row->image_width;
    UNROLLED
    for (int i = 0; i < ROW_LIMIT; i++)
        sums[i] = row->bias ? vector_load(row->bias + channel, lanes) : vector_of(0);
    for (int64_t down = 0; down < row->kernel_height; down++) {
        UNROLLED
        for (int tap = 0; tap < taps; tap++)
            weights[tap] = vector_load(row->weight + (down * taps + tap) * padded + channel, LANES);
        int64_t at = down * row->line_pitch + left * channels + channel;
        UNROLLED
        for (int x = 0; x < (ROW_LIMIT - 1) * stride + taps; x++, at += channels) {
            if (__builtin_expect((uint64_t)(left + x) >= image_width, false))
                continue;
            Vector pixel = vector_load(row->image + at, lanes);
            UNROLLED
            for (int tap = 0; tap < taps; tap++) {
                if (tap <= x && (x - tap) % stride == 0 && (x - tap) / stride < ROW_LIMIT)
                    sums[(x - tap) / stride] += weights[tap] * pixel;
            }
        }
    }
    float *result = row->result + first * channels + channel;
    int64_t count = row->width - first;
    UNROLLED
    for (int i = 0; i < ROW_LIMIT; i++, result += channels) {
        if (i < count)
            vector_store(result, sums[i], lanes);
    }
}

INLINE void convolve_row(const DepthwiseRow *given, int taps, int stride)
{
    const DepthwiseRow row = *given; /* which no store can then change */
    for (int64_t first = 0; first < row.width; first += ROW_LIMIT) {
        int64_t channel = 0;
        for (; channel + LANES <= row.channels; channel += LANES)
            convolve_pixels(&row, first, channel, LANES, taps, stride);
        if (channel < row.channels)
            convolve_pixels(&row, first, channel, row.channels - channel, taps, stride);
    }
}

static void convolve_depthwise(const DepthwiseRow *row)
{
#define TAPS(half) \
    (row->stride == 1 ? convolve_row(row, 2 * (half) + 1, 1) : convolve_row(row, 2 * (half) + 1, 2))
    WITH_CONSTANT(row->kernel_width / 2, TAP_LIMIT / 2, TAPS)
}

/* Winograd's transforms. A row of an input's matrix is the polynomial that is zero at every other
 * point, and a column of an output's matrix is the powers of one point. */

typedef const float Transform[SQUARE_SPAN][SQUARE_SPAN];

static Transform input_matrix = {{-1, 0, 1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, -1, 0, 1}};
static Transform output_matrix = {{1, 1, 1, 0}, {0, 1, -1, 1}};

/* A term whose factor is 0 is not read, which keeps each result to its own window. */
INLINE Vector combine(const float *factors, const Vector *terms, int count, Vector sum)
{
    UNROLLED
    for (int i = 0; i < count; i++) {
        if (factors[i] != 0)
            sum += factors[i] * terms[i];
    }
    return sum;
}

/* to = matrix * from * matrix' + bias */
INLINE void transform(Transform matrix, int to_side, int from_side, float *const *to,
                      const float *const *from, int64_t channels, const float *bias)
{
    const Vector nothing = vector_of(-0.0F); /* which an addition need not even see */
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        Vector column[SQUARE_SPAN], halfway[SQUARE_SPAN][SQUARE_SPAN];
        UNROLLED
        for (int x = 0; x < from_side; x++) {
            UNROLLED
            for (int y = 0; y < from_side; y++)
                column[y] = vector_load(from[y * from_side + x] + channel, LANES);
            UNROLLED
            for (int y = 0; y < to_side; y++)
                halfway[y][x] = combine(matrix[y], column, from_side, nothing);
        }
        Vector start = to_side < from_side && bias ? vector_load(bias + channel, LANES) : nothing;
        UNROLLED
        for (int y = 0; y < to_side; y++) {
            UNROLLED
            for (int x = 0; x < to_side; x++)
                vector_store(to[y * to_side + x] + channel,
                             combine(matrix[x], halfway[y], from_side, start), LANES);
        }
    }
}

static void transform_inputs(float *const *to, const float *const *from, int64_t channels,
                             const float *bias)
{
    transform(input_matrix, SQUARE_SPAN, SQUARE_SPAN, to, from, channels, bias);
}

static void transform_outputs(float *const *to, const float *const *from, int64_t channels,
                              const float *bias)
{
    transform(output_matrix, SQUARE_SIDE, SQUARE_SPAN, to, from, channels, bias);
}

const ConvolutionLoops FOR_WIDTH(convolution_loops) = {convolve_depthwise, transform_inputs,
                                                       transform_outputs};
