/* A core gets more from memory when it reads at several places at once, as these loops do. */
#include "codegen/library/micro/stream.h"

#include "codegen/library/micro/narrow.h"

enum { PLACES = 4, ROW_LIMIT = 3, CACHE_LINE = 64 };

INLINE void add_products(Vector sums[][PLACES], const Stream *stream, const float *left, int rows,
                         const int64_t *columns, int64_t k, int64_t lanes, Dtype dtype)
{
    Vector factors[ROW_LIMIT];
    UNROLLED
    for (int i = 0; i < rows; i++)
        factors[i] = vector_load(left + i * stream->left_pitch + k, lanes);
    UNROLLED
    for (int j = 0; j < PLACES; j++) {
        Vector weights =
            vector_load_as(dtype, stream->right, columns[j] * stream->pitch + k, lanes);
        UNROLLED
        for (int i = 0; i < rows; i++)
            sums[i][j] += factors[i] * weights;
    }
}

INLINE void sum_columns(const Stream *stream, int64_t first_row, int rows, const int64_t *columns,
                        Dtype dtype)
{
    const float *left = stream->left + first_row * stream->left_pitch;
    Vector sums[ROW_LIMIT][PLACES] = {0};
    int64_t k = 0;
    for (; k + LANES <= stream->depth; k += LANES)
        add_products(sums, stream, left, rows, columns, k, LANES, dtype);
    if (k < stream->depth)
        add_products(sums, stream, left, rows, columns, k, stream->depth - k, dtype);
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < PLACES; j++)
            stream->result[(first_row + i) * stream->result_pitch + columns[j]] =
                vector_sum(sums[i][j]) + (stream->bias ? stream->bias[columns[j]] : 0);
    }
}

/* Each place has a run of the columns to itself, and the last may repeat one. */
INLINE void sum_all_columns(const Stream *given, Dtype dtype)
{
    const Stream stream = *given; /* which no store can then change */
    int64_t run = (stream.column_count + PLACES - 1) / PLACES, columns[PLACES];
    for (int64_t column = 0; column < run; column++) {
        UNROLLED
        for (int j = 0; j < PLACES; j++)
            columns[j] = MIN(column + j * run, stream.column_count - 1);
        for (int64_t row = 0; row < stream.row_count; row += ROW_LIMIT) {
#define ROWS(rows) sum_columns(&stream, row, rows, columns, dtype)
            WITH_CONSTANT(MIN(stream.row_count - row, ROW_LIMIT), ROW_LIMIT, ROWS)
        }
    }
}

static void along_terms(const Stream *stream)
{
#define TERMS(dtype) sum_all_columns(stream, dtype)
    WITH_WEIGHT_DTYPE(stream->dtype, TERMS);
}

INLINE void add_scaled(const Stream *stream, float *result, const Vector *factors,
                       const int64_t *terms, int count, int64_t column, int64_t lanes, Dtype dtype)
{
    Vector sum = vector_load(result + column, lanes);
    UNROLLED
    for (int j = 0; j < count; j++)
        sum += factors[j] *
               vector_load_as(dtype, stream->right, terms[j] * stream->pitch + column, lanes);
    vector_store(result + column, sum, lanes);
}

/* A thread has only a part of each row of the right factor, so it asks for the next part itself. */
INLINE void add_terms(const Stream *stream, const int64_t *terms, int count, Dtype dtype)
{
    int64_t size = element_bytes(dtype);
    for (int64_t row = 0, column = 0; row < stream->row_count; row++, column = 0) {
        float *result = stream->result + row * stream->result_pitch;
        Vector factors[PLACES];
        UNROLLED
        for (int j = 0; j < count; j++)
            factors[j] = vector_of(stream->left[row * stream->left_pitch + terms[j]]);
        for (; column + LANES <= stream->column_count; column += LANES) {
            for (int j = 0; !row && column * size % CACHE_LINE == 0 && j < count; j++)
                __builtin_prefetch((const char *)stream->right +
                                       ((terms[j] + 1) * stream->pitch + column) * size,
                                   0, 2);
            add_scaled(stream, result, factors, terms, count, column, LANES, dtype);
        }
        if (column < stream->column_count)
            add_scaled(stream, result, factors, terms, count, column, stream->column_count - column,
                       dtype);
    }
}

INLINE void add_all_terms(const Stream *given, Dtype dtype)
{
    const Stream stream = *given;
    int64_t run = stream.depth / PLACES, terms[PLACES];
    for (int64_t k = 0; k < run; k++) {
        UNROLLED
        for (int j = 0; j < PLACES; j++)
            terms[j] = k + j * run;
        add_terms(&stream, terms, PLACES, dtype);
    }
    for (int64_t k = run * PLACES; k < stream.depth; k++)
        add_terms(&stream, &k, 1, dtype);
}

static void along_columns(const Stream *stream)
{
    stream_start_sums(stream);
#define COLUMNS(dtype) add_all_terms(stream, dtype)
    WITH_WEIGHT_DTYPE(stream->dtype, COLUMNS);
}

const StreamLoops FOR_WIDTH(stream_loops) = {along_terms, along_columns};
