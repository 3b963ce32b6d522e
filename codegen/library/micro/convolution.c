#include "codegen/library/micro/convolution.h"

#include "codegen/library/micro/narrow.h"

/* Depthwise convolutions */

enum { ROW_LIMIT = 8, TAP_LIMIT = 7 };

/* All of it constants. */
typedef struct {
    int taps, stride;
    Dtype dtype;
} Slide;

/* Calls `action` with that of a row. */
#define WITH_STRIDE(row, taps, dtype, action)                  \
    ((row)->stride == 1 ? action(row, (Slide){taps, 1, dtype}) \
                        : action(row, (Slide){taps, 2, dtype}))
#define WITH_TAPS(row, dtype, action)                                \
    ((row)->kernel_width == 3   ? WITH_STRIDE(row, 3, dtype, action) \
     : (row)->kernel_width == 5 ? WITH_STRIDE(row, 5, dtype, action) \
                                : WITH_STRIDE(row, 7, dtype, action))
#define WITH_SLIDE(row, action)                                        \
    ((row)->dtype == DTYPE_FLOAT ? WITH_TAPS(row, DTYPE_FLOAT, action) \
                                 : WITH_TAPS(row, DTYPE_BFLOAT16, action))

INLINE int64_t pad_channels(int64_t channels)
{
    return (channels + LANES - 1) / LANES * LANES;
}

/* Of the results at hand, the one that the tap makes of the `x`th pixel; or -1. */
INLINE int find_user(Slide slide, int x, int tap)
{
    return tap <= x && (x - tap) % slide.stride == 0 && (x - tap) / slide.stride < ROW_LIMIT
               ? (x - tap) / slide.stride
               : -1;
}

/* Each pixel of the image is loaded once for a row of the kernel, and goes into every sum that
 * wants it. The sums past the end of the result are dropped. */
INLINE void slide_pixels(const DepthwiseRow *row, int64_t first, int64_t channel, Slide slide)
{
    Vector sums[ROW_LIMIT], weights[TAP_LIMIT];
    int64_t channels = row->channels, left = first * slide.stride - row->padding;
    UNROLLED
    for (int i = 0; i < ROW_LIMIT; i++)
        sums[i] = row->bias ? vector_load(row->bias + channel, LANES) : vector_of(0);
    for (int64_t down = 0; down < row->kernel_height; down++) {
        UNROLLED
        for (int tap = 0; tap < slide.taps; tap++)
            weights[tap] = vector_load(row->weight + down * row->weight_pitch +
                                           tap * pad_channels(channels) + channel,
                                       LANES);
        int64_t at = down * row->line_pitch + left * channels + channel;
        UNROLLED
        for (int x = 0; x < (ROW_LIMIT - 1) * slide.stride + slide.taps; x++, at += channels) {
            if (__builtin_expect((uint64_t)(left + x) >= (uint64_t)row->image_width, false))
                continue;
            Vector pixel = vector_load_as(slide.dtype, row->image, at, LANES);
            UNROLLED
            for (int tap = 0; tap < slide.taps; tap++) {
                if (find_user(slide, x, tap) >= 0)
                    sums[find_user(slide, x, tap)] += weights[tap] * pixel;
            }
        }
    }
    float *result = (float *)row->result + first * channels + channel;
    UNROLLED
    for (int i = 0; i < ROW_LIMIT; i++, result += channels) {
        if (i < row->width - first)
            vector_store(result, sums[i], LANES);
    }
}

/* The last vector goes back over channels that are done, so as to be a whole one. */
INLINE void slide_row(const DepthwiseRow *given, Slide slide)
{
    const DepthwiseRow row = *given; /* which no store can then change */
    for (int64_t first = 0; first < row.width; first += ROW_LIMIT) {
        for (int64_t channel = 0; channel < row.channels; channel += LANES)
            slide_pixels(&row, first, MIN(channel, row.channels - LANES), slide);
    }
}

static void slide_depthwise(const DepthwiseRow *row)
{
    WITH_SLIDE(row, slide_row);
}

/* Lanes past the last channel are loaded with care, which is slow but rare. */
static __attribute__((noinline)) void correlate_slowly(const DepthwiseRow *row, int64_t channel)
{
    int64_t lanes = row->channels - channel;
    for (int64_t down = 0; down < row->kernel_height; down++) {
        for (int64_t tap = 0; tap < row->kernel_width; tap++) {
            float *sum = row->weight + down * row->weight_pitch +
                         tap * pad_channels(row->channels) + channel;
            Vector total = vector_load(sum, LANES);
            for (int64_t i = 0, x = tap - row->padding; i < row->width && x < row->image_width;
                 i++, x += row->stride) {
                if (x >= 0)
                    total +=
                        vector_load_as(row->dtype, row->result, i * row->channels + channel,
                                       lanes) *
                        vector_load_as(row->dtype, row->image,
                                       down * row->line_pitch + x * row->channels + channel, lanes);
            }
            vector_store(sum, total, LANES);
        }
    }
}

/* As in slide_pixels, with the roles of the weights and the sums exchanged. */
INLINE void correlate_pixels(const DepthwiseRow *row, int64_t first, int64_t channel, Slide slide,
                             int64_t count)
{
    Vector gradients[ROW_LIMIT] = {0}, sums[TAP_LIMIT];
    int64_t channels = row->channels, left = first * slide.stride - row->padding;
    UNROLLED
    for (int i = 0; i < ROW_LIMIT; i++) {
        if (i < count)
            gradients[i] =
                vector_load_as(slide.dtype, row->result, (first + i) * channels + channel, LANES);
    }
    for (int64_t down = 0; down < row->kernel_height; down++) {
        float *weights = row->weight + down * row->weight_pitch + channel;
        UNROLLED
        for (int tap = 0; tap < slide.taps; tap++)
            sums[tap] = vector_load(weights + tap * pad_channels(channels), LANES);
        int64_t at = down * row->line_pitch + left * channels + channel;
        UNROLLED
        for (int x = 0; x < (ROW_LIMIT - 1) * slide.stride + slide.taps; x++, at += channels) {
            if (__builtin_expect((uint64_t)(left + x) >= (uint64_t)row->image_width, false))
                continue;
            Vector pixel = vector_load_as(slide.dtype, row->image, at, LANES);
            UNROLLED
            for (int tap = 0; tap < slide.taps; tap++) {
                if (find_user(slide, x, tap) >= 0 &&
                    __builtin_expect(find_user(slide, x, tap) < count, true))
                    sums[tap] += gradients[find_user(slide, x, tap)] * pixel;
            }
        }
        UNROLLED
        for (int tap = 0; tap < slide.taps; tap++)
            vector_store(weights + tap * pad_channels(channels), sums[tap], LANES);
    }
}

INLINE void correlate_row(const DepthwiseRow *given, Slide slide)
{
    const DepthwiseRow row = *given;
    for (int64_t first = 0; first < row.width; first += ROW_LIMIT) {
        for (int64_t channel = 0; channel + LANES <= row.channels; channel += LANES)
            correlate_pixels(&row, first, channel, slide, row.width - first);
    }
}

static void correlate_depthwise(const DepthwiseRow *row)
{
    WITH_SLIDE(row, correlate_row);
    if (row->channels % LANES)
        correlate_slowly(row, row->channels / LANES * LANES);
}

INLINE void gather_channels(const DepthwiseRow *row, const AxisWindows *across, int64_t x,
                            int64_t channel, int64_t vectors, int64_t lanes, Dtype dtype)
{
    Vector sums[ROW_LIMIT];
    Reach reach = across->reaches[x];
    UNROLLED
    for (int64_t j = 0; j < vectors; j++)
        sums[j] = row->bias ? vector_load(row->bias + channel + j * LANES, lanes) : vector_of(0);
    for (int64_t down = 0; down < row->kernel_height; down++) {
        for (int64_t i = 0; i < reach.count; i++) {
            const float *weights =
                row->weight + down * row->weight_pitch +
                (reach.first_tap + i * across->tap_step) * pad_channels(row->channels) + channel;
            int64_t at = down * row->line_pitch +
                         (reach.pixel + i * across->pixel_step) * row->channels + channel;
            UNROLLED
            for (int64_t j = 0; j < vectors; j++)
                sums[j] += vector_load(weights + j * LANES, LANES) *
                           vector_load_as(dtype, row->image, at + j * LANES, lanes);
        }
    }
    UNROLLED
    for (int64_t j = 0; j < vectors; j++)
        vector_store((float *)row->result + x * row->channels + channel + j * LANES, sums[j],
                     lanes);
}

INLINE void gather_row(const DepthwiseRow *given, const AxisWindows *across, Dtype dtype)
{
    enum { RUN = 4 * LANES };
    const DepthwiseRow row = *given;
    for (int64_t x = 0, channel = 0; x < row.width; x++, channel = 0) {
        for (; channel + RUN <= row.channels; channel += RUN)
            gather_channels(&row, across, x, channel, RUN / LANES, LANES, dtype);
        for (; channel < row.channels; channel += LANES)
            gather_channels(&row, across, x, channel, 1, MIN(row.channels - channel, LANES), dtype);
    }
}

static void gather_depthwise(const DepthwiseRow *row, const AxisWindows *across)
{
    row->dtype == DTYPE_FLOAT ? gather_row(row, across, DTYPE_FLOAT)
                              : gather_row(row, across, DTYPE_BFLOAT16);
}

/* Winograd's transforms. A row of an input's matrix is the polynomial that is zero at every other
 * point, and a column of an output's matrix is the powers of one point. */

typedef const float Transform[SQUARE_SPAN][SQUARE_SPAN];

static Transform input_matrix = {{-1, 0, 1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, -1, 0, 1}};
static Transform output_matrix = {{1, 1, 1, 0}, {0, 1, -1, 1}};
/* A row evaluates three taps at 0, 1, -1 or infinity, over its distances from the other points. */
static Transform weight_matrix = {{-1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}};

/* A matrix or its transpose, with the sides of the squares that it goes between. */
typedef struct {
    const float (*matrix)[SQUARE_SPAN];
    int to_side, from_side;
    bool is_transposed, adds;
} Sandwich;

/* A term whose factor is 0 is not read, which keeps each result to its own window. */
INLINE Vector combine(Sandwich how, int row, const Vector *terms, Vector sum)
{
    UNROLLED
    for (int i = 0; i < how.from_side; i++) {
        float factor = how.is_transposed ? how.matrix[i][row] : how.matrix[row][i];
        if (factor != 0)
            sum += factor * terms[i];
    }
    return sum;
}

/* to = matrix * from * matrix' + bias */
INLINE void transform(Sandwich how, float *const *to, const float *const *from, int64_t channels,
                      const float *bias)
{
    const Vector nothing = vector_of(-0.0F); /* which an addition need not even see */
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        Vector column[SQUARE_SPAN], halfway[SQUARE_SPAN][SQUARE_SPAN];
        UNROLLED
        for (int x = 0; x < how.from_side; x++) {
            UNROLLED
            for (int y = 0; y < how.from_side; y++)
                column[y] = vector_load(from[y * how.from_side + x] + channel, LANES);
            UNROLLED
            for (int y = 0; y < how.to_side; y++)
                halfway[y][x] = combine(how, y, column, nothing);
        }
        Vector start =
            how.to_side == SQUARE_SIDE && bias ? vector_load(bias + channel, LANES) : nothing;
        UNROLLED
        for (int y = 0; y < how.to_side; y++) {
            UNROLLED
            for (int x = 0; x < how.to_side; x++) {
                float *place = to[y * how.to_side + x] + channel;
                Vector before = how.adds ? vector_load(place, LANES) : start;
                vector_store(place, combine(how, x, halfway[y], before), LANES);
            }
        }
    }
}

#define TRANSFORM(name, ...)                                                       \
    static void name(float *const *to, const float *const *from, int64_t channels, \
                     const float *bias)                                            \
    {                                                                              \
        transform((Sandwich){__VA_ARGS__}, to, from, channels, bias);              \
    }

TRANSFORM(transform_inputs, input_matrix, SQUARE_SPAN, SQUARE_SPAN)
TRANSFORM(transform_outputs, output_matrix, SQUARE_SIDE, SQUARE_SPAN)
TRANSFORM(transform_weights, weight_matrix, SQUARE_SPAN, 3)
TRANSFORM(transform_gradients, output_matrix, SQUARE_SPAN, SQUARE_SIDE, .is_transposed = true)
TRANSFORM(transform_taps, weight_matrix, 3, SQUARE_SPAN, .is_transposed = true)
TRANSFORM(transform_more_taps, weight_matrix, 3, SQUARE_SPAN, .is_transposed = true, .adds = true)

static void add_squares(float *sums, const float *panel, int64_t row_count, int64_t pitch)
{
    for (int64_t j = 0; j < pitch; j += LANES) {
        Vector sum = vector_of(0);
        for (int64_t i = 0; i < row_count; i++)
            sum += vector_load(panel + i * pitch + j, LANES) *
                   vector_load(panel + i * pitch + j, LANES);
        vector_store(sums + j, sum + vector_load(sums + j, LANES), LANES);
    }
}

const ConvolutionLoops FOR_WIDTH(convolution_loops) = {
    slide_depthwise,     correlate_depthwise, gather_depthwise,    transform_inputs,
    transform_outputs,   transform_weights,   transform_gradients, transform_taps,
    transform_more_taps, add_squares};
