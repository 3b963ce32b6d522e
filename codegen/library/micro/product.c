#include "codegen/library/micro/product.h"

#include "codegen/library/micro/vector.h"

enum { ROW_LIMIT = 8 };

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

static float sum_squares(const float *numbers, int64_t count)
{
    Vector sum = vector_of(0);
    for (int64_t i = 0; i < count; i += LANES) {
        Vector part = vector_load(numbers + i, MIN(count - i, LANES));
        sum += part * part;
    }
    return vector_sum(sum);
}

const ProductLoops FOR_WIDTH(product_loops) = {multiply, sum_squares};
