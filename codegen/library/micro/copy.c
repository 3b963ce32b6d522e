#include "codegen/library/micro/copy.h"

#include "codegen/library/micro/narrow.h"

/* One layer. */
typedef struct {
    Dtype to, from;
    CopyAxis columns, rows;
    void *target;
    const void *source;
} Sheet;

INLINE void copy_vectors(Sheet sheet, char **to, const char **from, int count, int64_t lanes)
{
    Vector vectors[4];
    UNROLLED
    for (int64_t i = 0; i < count; i++)
        vectors[i] = vector_load_as(sheet.from, *from, i * LANES, lanes);
    UNROLLED
    for (int64_t i = 0; i < count; i++)
        vector_store_as(sheet.to, *to, i * LANES, vectors[i], lanes);
    *from += count * lanes * element_bytes(sheet.from);
    *to += count * lanes * element_bytes(sheet.to);
}

INLINE void copy_lines(Sheet sheet)
{
    if (sheet.rows.to == sheet.columns.size && sheet.rows.from == sheet.columns.size) {
        sheet.columns.size *= sheet.rows.size;
        sheet.rows.size = 1;
    }
    for (int64_t i = 0; i < sheet.rows.size; i++) {
        char *to = element_at(sheet.to, sheet.target, i * sheet.rows.to);
        const char *from = element_at(sheet.from, sheet.source, i * sheet.rows.from);
        int64_t rest = sheet.columns.size;
        for (; rest >= 4L * LANES; rest -= 4L * LANES)
            copy_vectors(sheet, &to, &from, 4, LANES);
        for (; rest >= LANES; rest -= LANES)
            copy_vectors(sheet, &to, &from, 1, LANES);
        if (rest)
            copy_vectors(sheet, &to, &from, 1, rest);
    }
}

INLINE void copy_elements(Sheet sheet)
{
    for (int64_t i = 0; i < sheet.rows.size; i++) {
        for (int64_t j = 0; j < sheet.columns.size; j++) {
            int64_t to = i * sheet.rows.to + j * sheet.columns.to;
            int64_t from = i * sheet.rows.from + j * sheet.columns.from;
            if (sheet.to == sheet.from)
                memcpy(element_at(sheet.to, sheet.target, to),
                       element_at(sheet.from, sheet.source, from), element_bytes(sheet.to));
            else
                vector_store_as(sheet.to, sheet.target, to,
                                vector_load_as(sheet.from, sheet.source, from, 1), 1);
        }
    }
}

/* Four words from each of LANES / 4 places, `gap` bytes apart. */
INLINE Vector load_quads(const char *at, int64_t gap)
{
#ifdef USES_AVX512
    Vector vector = _mm512_castps128_ps512(_mm_loadu_ps((const float *)at));
    vector = _mm512_insertf32x4(vector, _mm_loadu_ps((const float *)(at + gap)), 1);
    vector = _mm512_insertf32x4(vector, _mm_loadu_ps((const float *)(at + 2 * gap)), 2);
    return _mm512_insertf32x4(vector, _mm_loadu_ps((const float *)(at + 3 * gap)), 3);
#elif defined(USES_AVX2)
    return _mm256_loadu2_m128((const float *)(at + gap), (const float *)at);
#else
    Vector vector;
    UNROLLED
    for (int64_t i = 0; i < LANES / 4; i++)
        memcpy((char *)&vector + 16 * i, at + i * gap, 16);
    return vector;
#endif
}

/* In each four lanes: the even or the odd ones of `a`, and then those of `b`. */
INLINE Vector deal(Vector a, Vector b, bool takes_odd)
{
#ifdef USES_AVX512
    return takes_odd ? _mm512_shuffle_ps(a, b, 0xdd) : _mm512_shuffle_ps(a, b, 0x88);
#elif defined(USES_AVX2)
    return takes_odd ? _mm256_shuffle_ps(a, b, 0xdd) : _mm256_shuffle_ps(a, b, 0x88);
#else
    Vector dealt = {0};
    UNROLLED
    for (int i = 0; i < LANES; i++)
        dealt[i] = (i & 2 ? b : a)[(i & ~3) + (i & 1) * 2 + takes_odd];
    return dealt;
#endif
}

/* Four words of each of LANES columns. Narrow elements are turned a word at a time, and only then
 * taken apart. */
INLINE void turn_words(Sheet sheet, int64_t row, int64_t column)
{
    int64_t gap = sheet.columns.from * element_bytes(sheet.from);
    const char *source = element_at(sheet.from, sheet.source, row + column * sheet.columns.from);
    Vector quads[4], halfway[4];
    UNROLLED
    for (int i = 0; i < 4; i++)
        quads[i] = load_quads(source + i * gap, 4 * gap);
    UNROLLED
    for (int i = 0; i < 4; i++)
        halfway[i] = deal(quads[i & 2], quads[i | 1], i & 1);
    int per_word = 4 / element_bytes(sheet.from);
    int64_t to = row * sheet.rows.to + column;
    UNROLLED
    for (int i = 0; i < 4; i++) {
        Vector words = deal(halfway[i & 1], halfway[i | 2], i & 2);
        UNROLLED
        for (int place = 0; place < per_word; place++, to += sheet.rows.to)
            vector_store_as(sheet.to, sheet.target, to, vector_unpack(words, sheet.from, place),
                            LANES);
    }
}

/* It uses up each cache line of the source at once, since those of the columns may all fall in one
 * set. The last step along either side goes back over what is done, so as to be a whole one. */
INLINE void transpose(Sheet sheet)
{
    int64_t step = 16 / element_bytes(sheet.from), rows = sheet.rows.size;
    for (int64_t first = 0; first < rows; first += 4 * step) {
        for (int64_t j = 0; j < sheet.columns.size; j += LANES) {
            int64_t column = MIN(j, sheet.columns.size - LANES);
            for (int64_t i = first; i < MIN(first + 4 * step, rows); i += step)
                turn_words(sheet, MIN(i, rows - step), column);
        }
    }
}

INLINE void copy_as(const CopyShape *shape, void *target, const void *source, Dtype to, Dtype from)
{
    const CopyAxis columns = shape->columns, rows = shape->rows, layers = shape->layers;
    for (int64_t i = 0; i < layers.size; i++) {
        Sheet sheet = {to,
                       from,
                       columns,
                       rows,
                       element_at(to, target, i * layers.to),
                       element_at(from, source, i * layers.from)};
        if (columns.to == 1 && columns.from == 1)
            copy_lines(sheet);
        else if (columns.to == 1 && rows.from == 1 && columns.size >= LANES &&
                 rows.size * element_bytes(from) >= 16)
            transpose(sheet);
        else
            copy_elements(sheet);
    }
}

static void copy(const CopyShape *shape, void *target, const void *source)
{
#define WIDEN(dtype) copy_as(shape, target, source, DTYPE_FLOAT, dtype)
#define NARROW(dtype) copy_as(shape, target, source, dtype, DTYPE_FLOAT)
#define KEEP(dtype) copy_as(shape, target, source, dtype, dtype)
    if (shape->to == DTYPE_FLOAT)
        WITH_WEIGHT_DTYPE(shape->from, WIDEN);
    else if (shape->from == DTYPE_FLOAT)
        shape->to == DTYPE_HALF ? NARROW(DTYPE_HALF) : NARROW(DTYPE_BFLOAT16);
    else
        shape->to == DTYPE_HALF ? KEEP(DTYPE_HALF) : KEEP(DTYPE_BFLOAT16);
}

const CopyLoops FOR_WIDTH(copy_loops) = {copy};
