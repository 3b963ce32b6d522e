#include "codegen/library/micro.h"

#include <math.h>

#include "codegen/library/vector.h"
#include "ir/memory.h"

enum { ROW_LIMIT = 8, WIDEST = REGISTER_COUNT / 8 };

/* A switch whose every case calls `action` with its number as a constant. */
#define CASE(number, limit, action) \
    case number:                    \
        if ((number) <= (limit))    \
            action(number);         \
        break
#define WITH_CONSTANT(count, limit, action) \
    switch (count) {                        \
        CASE(1, limit, action);             \
        CASE(2, limit, action);             \
        CASE(3, limit, action);             \
        CASE(4, limit, action);             \
        CASE(5, limit, action);             \
        CASE(6, limit, action);             \
        CASE(7, limit, action);             \
        CASE(8, limit, action);             \
    }

/* Products */

/* Beside the sums, a row of the panel and one left factor need registers. */
#define ROWS_BESIDE(vectors) MIN((REGISTER_COUNT - 1) / (vectors)-1, ROW_LIMIT)

/* Each step over the terms fetches a little of the next panel, so memory is never waited for. */
typedef struct {
    const char *at;
    int64_t step;
} Fetch;

INLINE void multiply_tile(const Strip *strip, int64_t first, int rows, int vectors, Fetch *fetch)
{
    Vector sums[ROW_LIMIT][WIDEST];
    const float *lefts[ROW_LIMIT];
    int64_t last_lanes = strip->column_count - (int64_t)(vectors - 1) * LANES;
    float *result = strip->result + first * strip->result_pitch;
    UNROLLED
    for (int64_t i = 0; i < rows; i++) {
        lefts[i] = strip->left + (strip->left_offsets ? strip->left_offsets[first + i]
                                                      : (first + i) * strip->left_pitch);
        const float *start = strip->adds ? result + i * strip->result_pitch : strip->bias;
        UNROLLED
        for (int64_t j = 0; j < vectors; j++)
            sums[i][j] = !start            ? vector_of(0)
                         : j < vectors - 1 ? vector_load(start + j * LANES, LANES)
                                           : vector_load(start + j * LANES, last_lanes);
    }
    const Vector *panel = (const Vector *)strip->panel;
    for (const TermRun *run = strip->runs; run < strip->runs + strip->run_count; run++) {
        for (int64_t k = run->offset; k < run->offset + run->length; k++, panel += vectors) {
            __builtin_prefetch(fetch->at += fetch->step, 0, 2);
            UNROLLED
            for (int i = 0; i < rows; i++) {
                UNROLLED
                for (int j = 0; j < vectors; j++)
                    sums[i][j] += lefts[i][k] * panel[j];
            }
        }
    }
    int64_t pitch = strip->result_pitch;
    UNROLLED
    for (int64_t i = 0; i < rows; i++) {
        UNROLLED
        for (int64_t j = 0; j < vectors - 1; j++)
            vector_store(result + i * pitch + j * LANES, sums[i][j], LANES);
        vector_store(result + i * pitch + (int64_t)(vectors - 1) * LANES, sums[i][vectors - 1],
                     last_lanes);
    }
}

/* The rows are dealt out evenly, since a tile with few of them waits for its own sums. */
INLINE void multiply_strip(const Strip *strip, int vectors)
{
    int64_t tiles = (strip->row_count + ROWS_BESIDE(vectors) - 1) / ROWS_BESIDE(vectors);
    int64_t least = strip->row_count / tiles, taller = strip->row_count % tiles;
    Fetch fetch = {(const char *)strip->panel};
    if (strip->ahead)
        fetch = (Fetch){(const char *)strip->ahead,
                        MIN(((int64_t)sizeof(Vector) * vectors + tiles - 1) / tiles, 64)};
    for (int64_t tile = 0, first = 0; tile < tiles; first += least + (tile++ < taller)) {
#define TILE(rows) multiply_tile(strip, first, rows, vectors, &fetch)
        WITH_CONSTANT(least + (tile < taller), ROWS_BESIDE(vectors), TILE)
    }
}

static void multiply(const Strip *strip)
{
#define STRIP(vectors) multiply_strip(strip, vectors)
    WITH_CONSTANT((strip->column_count + LANES - 1) / LANES, WIDEST, STRIP)
}

/* Depthwise convolutions */

enum { TAP_LIMIT = 7 };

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

static float sum_squares(const float *numbers, int64_t count)
{
    Vector sum = vector_of(0);
    for (int64_t i = 0; i < count; i += LANES) {
        Vector part = vector_load(numbers + i, MIN(count - i, LANES));
        sum += part * part;
    }
    return vector_sum(sum);
}

/* Softmax */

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

#define JOIN(a, b) a##b
#define MICRO_NAME(bits) JOIN(micro_, bits)
const Micro MICRO_NAME(VECTOR_BITS) = {
    LANES,       WIDEST,       multiply, convolve_depthwise, transform_inputs, transform_outputs,
    sum_squares, exponentiate, scale};
