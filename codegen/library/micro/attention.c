#include "codegen/library/micro/attention.h"

#include <math.h>

#include "codegen/library/micro/copy.h"
#include "codegen/library/micro/narrow.h"

/* Products */

enum { CACHE_LINE = 64 };
enum { ROW_LIMIT = 8, VECTOR_LIMIT = 4, STRIP_VECTORS = REGISTER_COUNT == 32 ? 4 : 3 };

/* Beside the sums, one of the two factors is held whole, and the other a register at a time. */
#define ROWS_BESIDE(vectors) MIN((REGISTER_COUNT - 4) / (vectors), ROW_LIMIT)

INLINE void fetch(const void *near, intptr_t distance)
{
    __builtin_prefetch((const char *)near + distance, 0, 2);
}

INLINE void fetch_some(Fetches *fetches)
{
    if (!fetches || !fetches->count)
        return;
    Fetch *last = &fetches->items[fetches->count - 1];
    for (int64_t done = 0; done < fetches->pace; done += MAX(last->size, CACHE_LINE)) {
        for (int64_t i = 0; i < last->size; i += CACHE_LINE)
            fetch(last->at, i);
        if (--last->rows == 0) {
            fetches->count--;
            return;
        }
        last->at += last->pitch;
    }
}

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
#pragma GCC unroll 2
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
    if (product->factors) {
        pitch = product->target_pitch;
        result = product->target + row * pitch + column;
        UNROLLED
        for (int n = 0; n < rows * vectors; n++)
            sums[n / vectors][n % vectors] *= product->factors[row + n / vectors];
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
        fetch_some(product->fetches);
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

/* Each lane of the result is the sum of one of the vectors. They are paired off as in a tree. */
INLINE Vector sum_each(const Vector *vectors)
{
    Vector tree[2 * LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++)
        tree[LANES + i] = vectors[i];
    UNROLLED
    for (int i = LANES - 1; i > 0; i--) {
        int half = i >= 8 ? 8 : i >= 4 ? 4 : i >= 2 ? 2 : 1;
        Vector lower = tree[i + half], upper = tree[i + 2 * half];
        Words is_upper = (lane_numbers() & half) != 0;
        tree[i] = vector_select(is_upper, upper, lower) +
                  vector_swap(vector_select(is_upper, lower, upper), half);
    }
    return tree[1];
}

/* The last key stands in for those that are missing from the last vector. */
INLINE void dot_few(Scores scores, Lines queries, int count, Lines keys, int64_t depth,
                    intptr_t ahead)
{
    const int width = count == 3 ? 4 : count, together = LANES / width;
    for (int64_t first = 0; first < scores.key_count; first += together) {
        Vector sums[LANES];
        const void *rows[LANES];
        UNROLLED
        for (int i = 0; i < LANES; i++)
            sums[i] = vector_of(0);
        UNROLLED
        for (int j = 0; j < together; j++)
            rows[j] =
                element_at(keys.dtype, keys.at, MIN(first + j, scores.key_count - 1) * keys.pitch);
        int64_t k = 0;
        do {
            Vector factors[FEW_QUERIES];
            UNROLLED
            for (int i = 0; i < count; i++)
                factors[i] = vector_load_as(DTYPE_FLOAT, queries.at, i * queries.pitch + k, LANES);
            UNROLLED
            for (int j = 0; j < together; j++) {
                fetch(element_at(keys.dtype, rows[j], k), ahead);
                Vector key = vector_load_as(keys.dtype, rows[j], k, LANES);
                UNROLLED
                for (int i = 0; i < count; i++)
                    sums[j * width + i] += key * factors[i];
            }
        } while ((k += LANES) < depth);
        /* The spare lanes cost least as copies. */
        UNROLLED
        for (int j = 0; j < together * (width - count); j++)
            sums[j * width + count] = sums[j * width + 1];
        vector_store(scores.at + first * width, sum_each(sums), LANES);
    }
}

static void dot(const Scores *scores, Lines queries, int64_t query_count, Lines keys, int64_t depth,
                intptr_t ahead)
{
#define DOT_AS(dtype) \
    dot_few(*scores, queries, count, (Lines){keys.at, keys.pitch, dtype}, depth, ahead)
#define DOT(number)                          \
    do {                                     \
        const int count = (number);          \
        WITH_REAL_DTYPE(keys.dtype, DOT_AS); \
    } while (0)
    WITH_CONSTANT(query_count, FEW_QUERIES, DOT)
}

/* Softmaxes */

/* So many exponentials go step by step together, since each is one long chain. */
enum { ABREAST = 2 };

/* Sets each x to exp(x) / 2 ** headroom, for x up to 88.7. It passes a NaN on, and gives 0 in place
 * of nearly any subnormal number. */
INLINE void exponentiate(Vector *x, int count, int headroom)
{
    static const float terms[] = {0.00132647273F, 0.00967151299F, 0.0555074469F,
                                  0.240222424F,   0.693147004F,   1};
    const float log2_e = 1.44269504F, bias = (float)(127 - headroom);
    /* Adding this rounds to a whole number, and leaves an exponent field in the lowest bits. */
    const float shifter = 0x1.8p23F + bias;
    Vector shifted[ABREAST], near[ABREAST];
    UNROLLED
    for (int i = 0; i < count; i++) {
        x[i] = vector_larger(vector_of(-bias / log2_e), x[i]);
        shifted[i] = x[i] * log2_e + shifter;
        near[i] = vector_of(terms[0]);
    }
    UNROLLED
    for (int i = 0; i < count; i++)
        x[i] = x[i] * log2_e - (shifted[i] - shifter);
    UNROLLED
    for (int n = 0; n < count * (COUNT_OF(terms) - 1); n++)
        near[n % count] = near[n % count] * x[n % count] + terms[1 + n / count];
    UNROLLED
    for (int i = 0; i < count; i++)
        x[i] = near[i] * (Vector)((Bits)shifted[i] << 23);
}

/* Some lanes of the scores, from the first key to the last. */
typedef struct {
    int64_t start, pitch, count; /* of its vectors */
    bool is_cut;
    Words lasts; /* the last of those that counts, in each lane */
} Column;

static Column find_column(const Scores *scores, int64_t start)
{
    int width = (int)scores->width, count = (int)scores->key_count;
    if (width >= LANES) {
        Column column = {start, width, count, scores->last_keys};
        if (column.is_cut)
            memcpy(&column.lasts, scores->last_keys + start, sizeof column.lasts);
        return column;
    }
    int width_bits = __builtin_ctz((unsigned)width), key_bits = __builtin_ctz(LANES) - width_bits;
    Words last_keys = (Words){0} + (count - 1);
    for (int i = 0; scores->last_keys && i < LANES; i++)
        last_keys[i] = scores->last_keys[i & (width - 1)];
    return (Column){0, LANES, (count * width + LANES - 1) / LANES,
                    scores->last_keys || count * width % LANES,
                    (last_keys - (lane_numbers() >> width_bits)) >> key_bits};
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
    return column->is_cut ? vector_select(column->lasts < (int32_t)index, hidden, score) : score;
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

/* The two commonest kinds have loops without choices. */
INLINE Vector find_any_peak(const Scores *scores, Column column, Vector peak)
{
    Scores plain = {scores->at, .scale = scores->scale, .mask = scores->mask};
    if (column.is_cut || scores->mask_kind > MASK_ADDS)
        return find_peak(*scores, column, peak);
    column.is_cut = false;
    if (!scores->mask_kind)
        return find_peak(plain, column, peak);
    plain.mask_kind = MASK_ADDS;
    return find_peak(plain, column, peak);
}

/* Gives their sum. */
INLINE Vector weigh_some(float *at, int64_t pitch, int count, Vector shift, int headroom)
{
    Vector weights[ABREAST], total = vector_of(-0.0F);
    UNROLLED
    for (int i = 0; i < count; i++)
        weights[i] = vector_load(at + i * pitch, LANES) - shift;
    exponentiate(weights, count, headroom);
    UNROLLED
    for (int i = 0; i < count; i++) {
        vector_store(at + i * pitch, weights[i], LANES);
        total += weights[i];
    }
    return total;
}

static void weigh_column(const Scores *scores, Column column, Softmaxes *softmaxes, int headroom)
{
    Vector old = vector_load(softmaxes->peaks + column.start, LANES);
    Vector peak = find_any_peak(scores, column, old);
    UNROLLED
    for (int half = LANES / 2; half; half /= 2)
        peak = half < scores->width ? peak : vector_larger(peak, vector_swap(peak, half));

    Vector shift = vector_select(peak == -INFINITY, vector_of(0), peak), total = vector_of(0);
    float *at = scores->at + column.start;
    int64_t rest = column.count;
    for (; rest >= ABREAST; rest -= ABREAST, at += ABREAST * column.pitch)
        total += weigh_some(at, column.pitch, ABREAST, shift, headroom);
    for (; rest; rest--, at += column.pitch)
        total += weigh_some(at, column.pitch, 1, shift, headroom);
    UNROLLED
    for (int half = LANES / 2; half; half /= 2)
        total = half < scores->width ? total : total + vector_swap(total, half);

    Vector kept = old - shift;
    exponentiate(&kept, 1, 0);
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

INLINE void differentiate_some(const Scores *scores, const Column *column, int64_t first, int count,
                               float *gradients, Vector log_sum, Vector mean)
{
    Vector weights[ABREAST];
    /* Only a wrong sum is much less than a score. */
    UNROLLED
    for (int i = 0; i < count; i++)
        weights[i] =
            -vector_larger(vector_of(-88.7F), log_sum - score_at(scores, column, first + i));
    exponentiate(weights, count, 0);
    UNROLLED
    for (int i = 0; i < count; i++) {
        int64_t at = column->start + (first + i) * column->pitch;
        vector_store(scores->at + at, weights[i], LANES);
        vector_store(gradients + at,
                     weights[i] * (vector_load(gradients + at, LANES) - mean) * scores->scale,
                     LANES);
    }
}

static void differentiate(const Scores *given, float *gradients, const float *log_sums,
                          const float *means)
{
    const Scores scores = *given; /* which no store can then change */
    for (int64_t start = 0; start < scores.width; start += LANES) {
        Column column = find_column(given, start);
        Vector log_sum = vector_load(log_sums + start, LANES),
               mean = vector_load(means + start, LANES);
        int64_t i = 0;
        for (; i + ABREAST <= column.count; i += ABREAST)
            differentiate_some(&scores, &column, i, ABREAST, gradients, log_sum, mean);
        for (; i < column.count; i++)
            differentiate_some(&scores, &column, i, 1, gradients, log_sum, mean);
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

const AttentionLoops FOR_WIDTH(attention_loops) = {multiply, dot, weigh, differentiate, dot_rows};
