#include "codegen/library/micro/product.h"

#include "codegen/library/micro/micro.h"
#include "codegen/library/micro/narrow.h"

enum { ROW_LIMIT = 8 };

/* Beside the sums, a row of the panel and one left factor need registers. */
#define ROWS_BESIDE(vectors) MIN((REGISTER_COUNT - 1) / (vectors)-1, ROW_LIMIT)

typedef Vector Sums[ROW_LIMIT][PANEL_LIMIT];

/* The shape of a tile, all of it constants. */
typedef struct {
    int rows, vectors;
    bool has_pairs;
} TileShape;

/* The instruction is spelled out, so that the compiler uses its extension nowhere else. */
INLINE Vector add_pairs(Vector sum, Vector a, Vector b)
{
#ifdef USES_AVX512
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    UNROLLED
    for (int place = 1; place >= 0; place--)
        sum += vector_unpack(a, DTYPE_BFLOAT16, place) * vector_unpack(b, DTYPE_BFLOAT16, place);
#endif
    return sum;
}

INLINE void add_term(Sums sums, TileShape shape, const float *const *lefts, int64_t k,
                     const Vector *panel)
{
    Vector row[PANEL_LIMIT];
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        row[j] = panel[j];
    UNROLLED
    for (int i = 0; i < shape.rows; i++) {
        uint32_t word;
        memcpy(&word, (const char *)(lefts[i] + k), sizeof word);
        Vector left = (Vector)(word + (Bits){0});
        UNROLLED
        for (int j = 0; j < shape.vectors; j++)
            sums[i][j] = shape.has_pairs ? add_pairs(sums[i][j], left, row[j])
                                         : vector_add_product(sums[i][j], left, row[j]);
    }
}

INLINE void add_runs(Sums sums, TileShape shape, const float *const *lefts, const Strip *strip,
                     Lookahead *fetch)
{
    int64_t step = MAX(strip->term_step, 1), vectors = shape.vectors;
    for (const TermRun *run = strip->runs; run < strip->runs + strip->run_count; run++) {
        const Vector *panel = (const Vector *)strip->panel + run->term * vectors;
        const Vector *end = panel + run->length * vectors;
        for (int64_t k = run->offset; panel < end; k += step, panel += vectors) {
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may run past any object */
            __builtin_prefetch((const void *)fetch->at, 0, 2);
            if (__builtin_expect((fetch->at += fetch->step) >= fetch->end, false))
                fetch->at = (fetch->end += fetch->pitch) - fetch->length;
            add_term(sums, shape, lefts, k, panel);
        }
    }
}

INLINE float *find_result(const Strip *strip, int64_t row)
{
    return strip->result +
           (strip->places ? strip->places[row].row - strip->first_row : row) * strip->result_pitch;
}

INLINE void load_row(Vector *row, const float *from, int64_t vectors, int64_t last_lanes)
{
    UNROLLED
    for (int64_t j = 0; j < vectors; j++)
        row[j] = j < vectors - 1 ? vector_load(from + j * LANES, LANES)
                                 : vector_load(from + j * LANES, last_lanes);
}

INLINE void multiply_tile(const Strip *strip, int64_t first, TileShape shape, const Vector *bias,
                          Lookahead *fetch)
{
    Sums sums;
    const float *lefts[ROW_LIMIT];
    int64_t vectors = shape.vectors, last_lanes = strip->column_count - (vectors - 1) * LANES;
    UNROLLED
    for (int64_t i = 0; i < shape.rows; i++) {
        lefts[i] = strip->left + (strip->places ? strip->places[first + i].left
                                                : (first + i) * strip->left_pitch);
        UNROLLED
        for (int64_t j = 0; j < vectors; j++)
            sums[i][j] = bias[j];
    }
    if (strip->adds) {
        UNROLLED
        for (int64_t i = 0; i < shape.rows; i++)
            load_row(sums[i], find_result(strip, first + i), vectors, last_lanes);
    }
    add_runs(sums, shape, lefts, strip, fetch);
    UNROLLED
    for (int64_t i = 0; i < shape.rows; i++) {
        float *result = find_result(strip, first + i);
        UNROLLED
        for (int64_t j = 0; j < vectors - 1; j++)
            vector_store(result + j * LANES, sums[i][j], LANES);
        vector_store(result + (vectors - 1) * LANES, sums[i][vectors - 1], last_lanes);
    }
}

/* The rows are dealt out evenly, since a tile with few of them waits for its own sums. */
INLINE void multiply_strip(const Strip *given, int vectors, bool has_pairs)
{
    const Strip strip = *given; /* which no store can then change */
    uint32_t tiles = (strip.row_count + ROWS_BESIDE(vectors) - 1) / ROWS_BESIDE(vectors);
    uint32_t least = (uint32_t)strip.row_count / tiles, taller = (uint32_t)strip.row_count % tiles;
    Lookahead fetch = strip.fetch ? *strip.fetch : (Lookahead){(uintptr_t)strip.panel, UINTPTR_MAX};
    Vector bias[PANEL_LIMIT] = {0};
    if (strip.bias)
        load_row(bias, strip.bias, vectors, strip.column_count - (int64_t)(vectors - 1) * LANES);
    for (int64_t tile = 0, first = 0; tile < tiles; first += least + (tile++ < taller)) {
#define TILE(rows) multiply_tile(&strip, first, (TileShape){rows, vectors, has_pairs}, bias, &fetch)
        WITH_CONSTANT(least + (tile < taller), ROWS_BESIDE(vectors), TILE)
    }
    if (strip.fetch)
        *strip.fetch = fetch;
}

static void multiply(const Strip *strip)
{
#define STRIP(vectors) multiply_strip(strip, vectors, false)
    WITH_CONSTANT((strip->column_count + LANES - 1) / LANES, PANEL_LIMIT, STRIP)
}

static void multiply_pairs(const Strip *strip)
{
#define PAIRS(vectors) multiply_strip(strip, vectors, true)
    WITH_CONSTANT((strip->column_count + LANES - 1) / LANES, PANEL_LIMIT, PAIRS)
}

static void pair_rows(float *panel, int64_t row_count, int64_t pitch)
{
    for (int64_t row = 0; row < row_count; row += 2) {
        for (int64_t j = 0; j < pitch; j += LANES) {
            Bits even = (Bits)vector_load(panel + row * pitch + j, LANES);
            Bits odd = (Bits)vector_load(panel + (row + 1) * pitch + j, LANES);
            vector_store(panel + row / 2 * pitch + j, (Vector)(even >> 16 | odd), LANES);
        }
    }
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

static void add(float *sums, const float *terms, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t lanes = MIN(count - i, LANES);
        vector_store(sums + i, vector_load(sums + i, lanes) + vector_load(terms + i, lanes), lanes);
    }
}

const ProductLoops FOR_WIDTH(product_loops) = {multiply, VECTOR_BITS == 512 ? multiply_pairs : NULL,
                                               pair_rows, sum_squares, add};
