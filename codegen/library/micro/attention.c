#include "codegen/library/micro/attention.h"

#include <math.h>

#include "codegen/library/micro/copy.h"
#include "codegen/library/micro/narrow.h"

/* Products */

enum { ROW_LIMIT = 8, VECTOR_LIMIT = 4, STRIP_VECTORS = REGISTER_COUNT == 32 ? 4 : 3 };

/* Beside the sums, one of the two factors is held whole, and the other a register at a time. */
#define ROWS_BESIDE(vectors) MIN((REGISTER_COUNT - 4) / (vectors), ROW_LIMIT)

INLINE void add_term(Vector sums[ROW_LIMIT][VECTOR_LIMIT], int rows, int vectors, const float *left,
                     int64_t left_pitch, const void *right, Dtype dtype)
{
    UNROLLED
    for (int n = 0; n < rows * vectors; n++) {
        int64_t i = vectors <= rows ? n / vectors : n % rows;
        int64_t j = vectors <= rows ? n % vectors : n / rows;
        sums[i][j] += left[i * left_pitch] * vector_load_as(dtype, right, j * LANES, LANES);
    }
}

INLINE void multiply_tile(const BlockProduct *product, int64_t row, int64_t column, int rows,
                          int vectors, Dtype dtype)
{
    Vector sums[ROW_LIMIT][VECTOR_LIMIT];
    UNROLLED
    for (int n = 0; n < rows * vectors; n++)
        sums[n / vectors][n % vectors] = vector_of(0);
    int64_t left_pitch = product->left_pitch, left_step = product->left_step;
    int64_t right_step = product->right.pitch * element_bytes(dtype);
    const float *left = product->left + row * left_pitch;
    const char *right = element_at(dtype, product->right.at, column);
    for (int64_t k = product->depth; k > 0; k--, left += left_step, right += right_step)
        add_term(sums, rows, vectors, left, left_pitch, right, dtype);

    int64_t pitch = product->result_pitch;
    float *result = product->result + row * pitch + column;
    if (product->kept) {
        UNROLLED
        for (int64_t i = 0; i < rows; i++) {
            UNROLLED
            for (int64_t j = 0; j < vectors; j++)
                sums[i][j] +=
                    product->kept[row + i] * vector_load(result + i * pitch + j * LANES, LANES);
        }
    }
    UNROLLED
    for (int64_t i = 0; i < rows; i++, result += pitch) {
        UNROLLED
        for (int64_t j = 0; j < vectors; j++)
            vector_store(result + j * LANES, sums[i][j], LANES);
    }
}

/* The rows are dealt out evenly, since a tile with few of them waits for its own sums. */
INLINE void multiply_strip(const BlockProduct *product, int64_t column, int vectors, int row_limit,
                           Dtype dtype)
{
    int most = MIN(ROWS_BESIDE(vectors), row_limit);
    int64_t tiles = (product->rows + most - 1) / most;
    int64_t least = product->rows / tiles, taller = product->rows % tiles;
    for (int64_t tile = 0, row = 0; tile < tiles; row += least + (tile++ < taller)) {
#define TILE(rows) multiply_tile(product, row, column, rows, vectors, dtype)
        WITH_CONSTANT(least + (tile < taller), most, TILE)
    }
}

/* Few rows take wide strips, so as to go over the right factor fewer times. */
INLINE void multiply_few(const BlockProduct *product, Dtype dtype)
{
    int64_t column = 0, rest = (product->columns + LANES - 1) / LANES;
    for (; rest >= VECTOR_LIMIT && product->rows <= ROWS_BESIDE(VECTOR_LIMIT);
         rest -= VECTOR_LIMIT, column += (int64_t)VECTOR_LIMIT * LANES)
        multiply_strip(product, column, VECTOR_LIMIT, FEW_QUERIES, dtype);
    for (; rest >= 2; rest -= 2, column += 2L * LANES)
        multiply_strip(product, column, 2, FEW_QUERIES, dtype);
    if (rest)
        multiply_strip(product, column, 1, FEW_QUERIES, dtype);
}

static void multiply(const BlockProduct *product)
{
#define FEW(dtype) multiply_few(product, dtype)
    if (product->rows <= FEW_QUERIES) {
        WITH_REAL_DTYPE(product->right.dtype, FEW);
        return;
    }
    int64_t rest = (product->columns + LANES - 1) / LANES;
    for (int64_t column = 0, vectors; rest; rest -= vectors, column += vectors * LANES) {
        vectors = rest == STRIP_VECTORS + 1 ? rest / 2 : MIN(rest, STRIP_VECTORS);
#define STRIP(count) multiply_strip(product, column, count, ROW_LIMIT, DTYPE_FLOAT)
        WITH_CONSTANT(vectors, STRIP_VECTORS, STRIP)
    }
}

/* Scores of a few queries */

INLINE Words lane_numbers(void)
{
    Words numbers;
    UNROLLED
    for (int i = 0; i < LANES; i++)
        numbers[i] = i;
    return numbers;
}

/* Each lane of the result is the sum of one of the vectors. */
INLINE Vector sum_each(Vector *vectors)
{
    UNROLLED
    for (int half = LANES / 2; half; half /= 2) {
        Words is_upper = (lane_numbers() & half) != 0;
        UNROLLED
        for (int i = 0; i < half; i++) {
            Vector lower = vectors[i], upper = vectors[i + half];
            vectors[i] = vector_select(is_upper, upper, lower) +
                         vector_swap(vector_select(is_upper, lower, upper), half);
        }
    }
    return vectors[0];
}

INLINE void fetch_line(Lines lines, int64_t row, int64_t depth)
{
    const char *at = element_at(lines.dtype, lines.at, row * lines.pitch);
    for (int64_t byte = 0; byte < depth * element_bytes(lines.dtype); byte += 64)
        __builtin_prefetch(at + byte, 0, 2);
}

/* The last key stands in for those that are missing from the last vector. */
INLINE void dot_few(const Scores *scores, Lines queries, int count, Lines keys, int64_t depth,
                    Lines ahead, int64_t ahead_depth)
{
    const int width = count == 3 ? 4 : count, together = LANES / width;
    for (int64_t first = 0; first < scores->key_count; first += together) {
        Vector sums[LANES];
        int64_t starts[LANES];
        UNROLLED
        for (int i = 0; i < LANES; i++)
            sums[i] = vector_of(0);
        UNROLLED
        for (int j = 0; j < together; j++)
            starts[j] = MIN(first + j, scores->key_count - 1) * keys.pitch;
        for (int64_t j = first; j < MIN(first + together, scores->key_count); j++)
            fetch_line(ahead, j, ahead_depth);
        for (int64_t k = 0; k < depth; k += LANES) {
            UNROLLED
            for (int j = 0; j < together; j++) {
                Vector key = vector_load_as(keys.dtype, keys.at, starts[j] + k, LANES);
                UNROLLED
                for (int i = 0; i < count; i++)
                    sums[j * width + i] +=
                        key * vector_load_as(DTYPE_FLOAT, queries.at, i * queries.pitch + k, LANES);
            }
        }
        vector_store(scores->at + first * width, sum_each(sums), LANES);
    }
}

static void dot(const Scores *scores, Lines queries, int64_t query_count, Lines keys, int64_t depth,
                Lines ahead, int64_t ahead_depth)
{
#define DOT_AS(dtype) \
    dot_few(scores, queries, count, (Lines){keys.at, keys.pitch, dtype}, depth, ahead, ahead_depth)
#define DOT(number)                          \
    do {                                     \
        const int count = (number);          \
        WITH_REAL_DTYPE(keys.dtype, DOT_AS); \
    } while (0)
    WITH_CONSTANT(query_count, FEW_QUERIES, DOT)
}

/* Softmaxes */

/* exp(x) / 2 ** headroom, for x up to 88.7. It passes a NaN on, and gives 0 in place of nearly any
 * subnormal number. */
INLINE Vector exponential(Vector x, int headroom)
{
    const float log2_e = 1.44269504F, bias = (float)(127 - headroom);
    /* Adding this rounds to a whole number, and leaves an exponent field in the lowest bits. */
    const float shifter = 0x1.8p23F + bias;
    x = vector_larger(vector_of(-bias / log2_e), x);
    Vector shifted = x * log2_e + shifter, rest = x * log2_e - (shifted - shifter);
    Vector tail = 0.0555074469F + rest * (0.00967151299F + rest * 0.00132647273F);
    Vector near = 1 + rest * (0.693147004F + rest * (0.240222424F + rest * tail));
    return near * (Vector)((Bits)shifted << 23);
}

/* Some lanes of the scores, from the first key to the last. */
typedef struct {
    int64_t start, pitch, count; /* of its vectors */
    bool is_cut;
    Words spans; /* how many of those count, in each lane */
} Column;

static Column find_column(const Scores *scores, int64_t start)
{
    int64_t width = scores->width, together = MAX(LANES / width, 1);
    Column column = {start, MAX(width, LANES), (scores->key_count + together - 1) / together,
                     scores->last_keys || scores->key_count % together};
    if (column.is_cut && together == 1) {
        memcpy(&column.spans, scores->last_keys + start, sizeof column.spans);
        column.spans += 1;
    }
    for (int i = 0; column.is_cut && together > 1 && i < LANES; i++) {
        int64_t last = scores->last_keys ? scores->last_keys[i % width] : scores->key_count - 1;
        column.spans[i] = (int32_t)((last + together - i / width) / together);
    }
    return column;
}

INLINE Vector score_at(const Scores *scores, const Column *column, int64_t index)
{
    const Vector hidden = vector_of(-INFINITY);
    int64_t at = column->start + index * column->pitch;
    Vector score = vector_load(scores->at + at, LANES) * scores->scale;
    if (scores->mask_kind) {
        Vector mask = vector_load(scores->mask + at, LANES);
        score = scores->mask_kind == MASK_ADDS
                    ? score + mask
                    : vector_select(mask != 0, score,
                                    scores->mask_kind == MASK_HIDES ? hidden : score + hidden);
    }
    return column->is_cut ? vector_select(column->spans > (int32_t)index, score, hidden) : score;
}

/* Leaves the scores in place of the products. */
INLINE Vector find_peak(Scores scores, Column column, Vector peak)
{
#pragma GCC unroll 2
    for (int64_t i = 0; i < column.count; i++) {
        Vector score = score_at(&scores, &column, i);
        vector_store(scores.at + column.start + i * column.pitch, score, LANES);
        peak = vector_larger(score, peak);
    }
    return peak;
}

static void weigh_column(const Scores *scores, Column column, Softmaxes *softmaxes, int headroom)
{
    Vector old = vector_load(softmaxes->peaks + column.start, LANES);
    Vector peak = scores->mask_kind || column.is_cut
                      ? find_peak(*scores, column, old)
                      : find_peak((Scores){scores->at, .scale = scores->scale},
                                  (Column){column.start, column.pitch, column.count}, old);
    UNROLLED
    for (int half = LANES / 2; half; half /= 2)
        peak = half < scores->width ? peak : vector_larger(peak, vector_swap(peak, half));

    Vector shift = vector_select(peak == -INFINITY, vector_of(0), peak), total = vector_of(0);
    float *at = scores->at + column.start;
    for (int64_t i = 0; i < column.count; i++, at += column.pitch) {
        Vector weight = exponential(vector_load(at, LANES) - shift, headroom);
        vector_store(at, weight, LANES);
        total += weight;
    }
    UNROLLED
    for (int half = LANES / 2; half; half /= 2)
        total = half < scores->width ? total : total + vector_swap(total, half);

    Vector kept = exponential(old - shift, 0);
    total += kept * vector_load(softmaxes->totals + column.start, LANES);
    vector_store(softmaxes->peaks + column.start, peak, LANES);
    vector_store(softmaxes->totals + column.start, total, LANES);
    vector_store(softmaxes->kept + column.start, kept, LANES);
}

static void weigh(const Scores *scores, Softmaxes *softmaxes, int headroom)
{
    for (int64_t start = 0; start < scores->width; start += LANES)
        weigh_column(scores, find_column(scores, start), softmaxes, headroom);
}

INLINE void differentiate_column(Scores scores, Column column, float *gradients, Vector log_sum,
                                 Vector mean)
{
    for (int64_t i = 0, at = column.start; i < column.count; i++, at += column.pitch) {
        /* Only a wrong sum is less than a score. */
        Vector excess = -vector_larger(vector_of(-88.7F), log_sum - score_at(&scores, &column, i));
        Vector weight = exponential(excess, 0);
        vector_store(scores.at + at, weight, LANES);
        vector_store(gradients + at,
                     weight * (vector_load(gradients + at, LANES) - mean) * scores.scale, LANES);
    }
}

static void differentiate(const Scores *scores, float *gradients, const float *log_sums,
                          const float *means)
{
    for (int64_t start = 0; start < scores->width; start += LANES)
        differentiate_column(*scores, find_column(scores, start), gradients,
                             vector_load(log_sums + start, LANES),
                             vector_load(means + start, LANES));
}

static void scale_rows(float *rows, int64_t pitch, int64_t count, int64_t columns,
                       const float *factors)
{
    for (int64_t i = 0; i < count; i++, rows += pitch) {
        Vector factor = vector_of(factors[i]);
        for (int64_t j = 0; j < columns; j += LANES)
            vector_store(rows + j, vector_load(rows + j, LANES) * factor, LANES);
    }
}

static void dot_rows(float *sums, const float *a, const float *b, int64_t pitch, int64_t count,
                     int64_t columns)
{
    for (int64_t i = 0; i < count; i++, a += pitch, b += pitch) {
        Vector sum = vector_of(0);
        for (int64_t j = 0; j < columns; j += LANES)
            sum += vector_load(a + j, LANES) * vector_load(b + j, LANES);
        sums[i] = vector_sum(sum);
    }
}

const AttentionLoops FOR_WIDTH(attention_loops) = {multiply,      dot,        weigh,
                                                   differentiate, scale_rows, dot_rows};
