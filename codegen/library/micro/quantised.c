#include "codegen/library/micro/quantised.h"

#include <math.h>

#include "codegen/library/micro/narrow.h"
#include "ir/nibbles.h"

enum {
    MIDDLE = 8, /* the level that stands for the offset alone */
    ROW_LIMIT = REGISTER_COUNT / 8,
    SPAN_LIMIT = 2, /* in vectors of bytes */
    PLACES = 4,
    COMMON_GROUP = 32,
    BYTES_AHEAD = 2048,
    COLUMNS_AHEAD = 64,
};

typedef uint8_t Bytes __attribute__((vector_size(VECTOR_BITS / 32)));

typedef struct {
    Vector of[2];
} Pair;

typedef struct {
    const uint8_t *bytes;
    int64_t first_column, width; /* the bytes of a line */
    bool is_split;
} NibbleBlock;

/* Of each row of the left factor. False if its squares overflow: levels that are summed before they
 * are centred could then give a NaN, so it must be multiplied term by term. */
static bool sum_groups(const Stream *stream, int64_t size, float *sums)
{
    Vector squares = {0};
    for (int64_t row = 0; row < stream->row_count; row++) {
        const float *left = stream->left + row * stream->left_pitch;
        for (int64_t first = 0; first < stream->depth; first += size) {
            Vector sum = {0};
            for (int64_t k = 0; k < size; k += LANES) {
                Vector terms = vector_load(left + first + k, MIN(size - k, LANES));
                sum += terms;
                squares += terms * terms;
            }
            *sums++ = vector_sum(sum);
        }
    }
    return isfinite(vector_sum(squares));
}

/* Some rows by a column at each place. The levels are summed as they are, and each group's sums are
 * scaled afterwards. */
typedef struct {
    const Stream *stream;
    const Scaling *scaling;
    int64_t first_row, columns[PLACES];
    const float *left_sums; /* of each group of each row */
} Dots;

INLINE void add_chars(Vector sums[][PLACES], const Dots *dots, int rows, int64_t k, int64_t lanes)
{
    const Stream *stream = dots->stream;
    UNROLLED
    for (int j = 0; j < PLACES; j++) {
        Vector levels =
            vector_load_as(DTYPE_CHAR, stream->right, dots->columns[j] * stream->pitch + k, lanes);
        UNROLLED
        for (int i = 0; i < rows; i++)
            sums[i][j] +=
                levels *
                vector_load(stream->left + (dots->first_row + i) * stream->left_pitch + k, lanes);
    }
}

/* Takes off what the zeros stand for. */
INLINE void finish_dot(const Dots *dots, int64_t row, int64_t column, Vector total)
{
    const Stream *stream = dots->stream;
    int64_t groups = dots->scaling->group_count;
    for (int64_t i = 0, place = column * groups; i < groups; i += LANES) {
        int64_t lanes = MIN(groups - i, LANES);
        total -= vector_load(dots->scaling->zeros + place + i, lanes) *
                 vector_load(dots->scaling->scales + place + i, lanes) *
                 vector_load(dots->left_sums + row * groups + i, lanes);
    }
    stream->result[row * stream->result_pitch + column] =
        vector_sum(total) + (stream->bias ? stream->bias[column] : 0);
}

INLINE void multiply_dots(const Dots *dots, int rows, int64_t group_size)
{
    int64_t groups = dots->scaling->group_count;
    Vector totals[ROW_LIMIT][PLACES] = {0};
    for (int64_t group = 0; group < groups; group++) {
        Vector sums[ROW_LIMIT][PLACES] = {0};
        int64_t k = 0;
        _Pragma("GCC unroll 4") for (; k + LANES <= group_size; k += LANES)
            add_chars(sums, dots, rows, group * group_size + k, LANES);
        if (k < group_size)
            add_chars(sums, dots, rows, group * group_size + k, group_size - k);
        UNROLLED
        for (int j = 0; j < PLACES; j++) {
            UNROLLED
            for (int i = 0; i < rows; i++)
                totals[i][j] +=
                    sums[i][j] * dots->scaling->scales[dots->columns[j] * groups + group];
        }
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < PLACES; j++)
            finish_dot(dots, dots->first_row + i, dots->columns[j], totals[i][j]);
    }
}

/* Each place has a run of the columns to itself, and the last may repeat one. */
INLINE void multiply_places(Stream stream, Scaling scaling, const float *left_sums,
                            int64_t group_size)
{
    Dots dots = {&stream, &scaling, .left_sums = left_sums};
    int64_t run = (stream.column_count + PLACES - 1) / PLACES;
    for (int64_t column = 0; column < run; column++) {
        UNROLLED
        for (int j = 0; j < PLACES; j++)
            dots.columns[j] = MIN(column + j * run, stream.column_count - 1);
        for (dots.first_row = 0; dots.first_row < stream.row_count; dots.first_row += ROW_LIMIT) {
#define DOTS(rows) multiply_dots(&dots, rows, group_size)
            WITH_CONSTANT(MIN(stream.row_count - dots.first_row, ROW_LIMIT), ROW_LIMIT, DOTS)
        }
    }
}

static void multiply_chars_by_terms(const Stream *stream, const Scaling *scaling,
                                    int64_t group_size)
{
    stream_start_sums(stream);
    for (int64_t j = 0; j < stream->column_count; j++) {
        const int8_t *levels = element_at(DTYPE_CHAR, stream->right, j * stream->pitch);
        for (int64_t k = 0; k < stream->depth; k++) {
            int64_t place = j * scaling->group_count + k / group_size;
            float weight = ((float)levels[k] - scaling->zeros[place]) * scaling->scales[place];
            for (int64_t i = 0; i < stream->row_count; i++)
                stream->result[i * stream->result_pitch + j] +=
                    stream->left[i * stream->left_pitch + k] * weight;
        }
    }
}

static void multiply_chars(const Stream *stream, const Scaling *scaling, float *desk)
{
    int64_t group_size = stream->depth / scaling->group_count;
    if (!sum_groups(stream, group_size, desk))
        multiply_chars_by_terms(stream, scaling, group_size);
    else if (group_size == COMMON_GROUP)
        multiply_places(*stream, *scaling, desk, COMMON_GROUP);
    else
        multiply_places(*stream, *scaling, desk, group_size);
}

INLINE NibbleBlock find_block(const Nibbles *nibbles, int64_t column)
{
    int64_t size = nibbles->split_block ? nibbles->split_block : UNSPLIT_BLOCK;
    int64_t first = column / size * size, count = MIN(size, nibbles->column_count - first);
    return (NibbleBlock){nibbles->bytes + first / 2 * nibbles->depth, first, count / 2,
                         count == nibbles->split_block};
}

/* The low nibbles, and 16 times the high ones. */
INLINE Pair load_levels(const uint8_t *from, int count)
{
    Bytes bytes = {0};
    memcpy(&bytes, from, (size_t)count);
#ifdef USES_AVX512
    Words words = (Words)_mm512_cvtepu8_epi32((__m128i)bytes);
#elif defined(USES_AVX2)
    Words words = (Words)_mm256_cvtepu8_epi32(_mm_loadu_si64(&bytes));
#else
    Words words = __builtin_convertvector(bytes, Words);
#endif
    return (Pair){{__builtin_convertvector(words & 0x0f, Vector),
                   __builtin_convertvector(words & 0xf0, Vector)}};
}

/* From what load_levels gives, or sums of that: two runs of columns. */
INLINE Pair sort_columns(Pair levels, bool is_split)
{
    Vector low = levels.of[0], high = levels.of[1] * 0x1p-4F, first = {0}, second = {0};
    if (is_split)
        return (Pair){{low, high}};
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        first[i] = (i % 2 ? high : low)[i / 2];
        second[i] = (i % 2 ? high : low)[(LANES + i) / 2];
    }
    return (Pair){{first, second}};
}

/* The scales of a vector of columns, and their offsets. */
INLINE Pair load_scaling(const Nibbles *nibbles, int64_t group, int64_t column)
{
    int64_t place = 2 * (group * nibbles->column_count + column);
    const float *words = element_at(nibbles->dtype, nibbles->pairs, place);
    __builtin_prefetch(element_at(nibbles->dtype, words, 2L * COLUMNS_AHEAD));
    Vector first = vector_load(words, LANES), scales = {0}, offsets = {0};
    if (nibbles->dtype == DTYPE_BFLOAT16)
        return (Pair){
            {vector_unpack(first, DTYPE_BFLOAT16, 0), vector_unpack(first, DTYPE_BFLOAT16, 1)}};
    if (nibbles->dtype == DTYPE_HALF)
        return (Pair){{vector_unpack(first, DTYPE_HALF, 0), vector_unpack(first, DTYPE_HALF, 1)}};
    Vector second = vector_load(words + LANES, LANES);
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        scales[i] = (i < LANES / 2 ? first : second)[2 * i % LANES];
        offsets[i] = (i < LANES / 2 ? first : second)[2 * i % LANES + 1];
    }
    return (Pair){{scales, offsets}};
}

/* Some rows of the product, by `bytes` of each line of a block. The levels are summed as they are,
 * and each group's sums are scaled afterwards. */
typedef struct {
    const Nibbles *nibbles;
    NibbleBlock block;
    int64_t first_byte;
    const float *left, *left_sums; /* of each group of each row */
    float *result;                 /* at the block's first column */
    int64_t left_pitch, result_pitch, group_count;
} Span;

INLINE void add_group(const Span *span, int64_t group, int row, int64_t byte, Pair sums, int runs)
{
    const NibbleBlock *block = &span->block;
    Vector left_sum = vector_of(span->left_sums[row * span->group_count + group]);
    sums = sort_columns(sums, block->is_split);
    UNROLLED
    for (int i = 0; i < runs; i++) {
        int64_t column = block->is_split ? byte + i * block->width : 2 * byte + (int64_t)i * LANES;
        Pair scaling = load_scaling(span->nibbles, group, block->first_column + column);
        float *result = span->result + row * span->result_pitch + column;
        vector_store(result,
                     vector_load(result, LANES) + left_sum * scaling.of[1] +
                         (sums.of[i] - (float)MIDDLE * left_sum) * scaling.of[0],
                     LANES);
    }
}

INLINE void multiply_span(const Span *span, int rows, int bytes)
{
    const uint8_t *line = span->block.bytes + span->first_byte;
    int64_t group_size = span->nibbles->group_size, width = span->block.width;
    int vectors = (bytes + LANES - 1) / LANES;
    for (int64_t group = 0, k = 0; group < span->group_count; group++) {
        Pair sums[ROW_LIMIT][SPAN_LIMIT] = {0};
        for (int64_t end = k + group_size; k < end; k++, line += width) {
            __builtin_prefetch(line + BYTES_AHEAD);
            UNROLLED
            for (int64_t j = 0; j < vectors; j++) {
                Pair levels = load_levels(line + j * LANES, MIN(bytes, LANES));
                UNROLLED
                for (int i = 0; i < rows; i++) {
                    Vector factor = vector_of(span->left[i * span->left_pitch + k]);
                    sums[i][j].of[0] += factor * levels.of[0];
                    sums[i][j].of[1] += factor * levels.of[1];
                }
            }
        }
        UNROLLED
        for (int i = 0; i < rows; i++) {
            UNROLLED
            for (int64_t j = 0; j < vectors; j++)
                add_group(span, group, i, span->first_byte + j * LANES, sums[i][j],
                          bytes < LANES ? 1 : 2);
        }
    }
}

INLINE void multiply_block(Span span, int rows)
{
    for (; span.first_byte + 2L * LANES <= span.block.width; span.first_byte += 2L * LANES)
        multiply_span(&span, rows, 2 * LANES);
    if (span.first_byte + LANES <= span.block.width) {
        multiply_span(&span, rows, LANES);
        span.first_byte += LANES;
    }
    if (LANES > NIBBLE_GRAIN / 2 && span.first_byte < span.block.width)
        multiply_span(&span, rows, LANES / 2);
}

static void unpack_nibbles(float *panel, int64_t pitch, const Nibbles *given, int64_t first_column,
                           int64_t first_term, int64_t term_count)
{
    const Nibbles nibbles = *given;
    for (int64_t j = 0; j < pitch; j += LANES) {
        NibbleBlock block = find_block(&nibbles, first_column + j);
        int64_t column = first_column + j - block.first_column;
        bool is_high = column >= block.width;
        const uint8_t *bytes =
            block.bytes + (block.is_split ? column - is_high * block.width : column / 2);
        for (int64_t k = first_term, end = first_term + term_count; k < end;) {
            int64_t group = k / nibbles.group_size;
            Pair scaling = load_scaling(&nibbles, group, first_column + j);
            for (; k < MIN((group + 1) * nibbles.group_size, end); k++) {
                const uint8_t *line = bytes + k * block.width;
                Vector levels = !block.is_split
                                    ? sort_columns(load_levels(line, LANES / 2), false).of[0]
                                : !is_high ? load_levels(line, LANES).of[0]
                                           : sort_columns(load_levels(line, LANES), true).of[1];
                vector_store(panel + (k - first_term) * pitch + j,
                             (levels - (float)MIDDLE) * scaling.of[0] + scaling.of[1], LANES);
            }
        }
    }
}

static void multiply_nibbles_by_terms(const Stream *stream, const Nibbles *nibbles,
                                      int64_t first_column)
{
    float weights[LANES];
    for (int64_t j = 0; j < stream->column_count; j += LANES) {
        for (int64_t k = 0; k < nibbles->depth; k++) {
            unpack_nibbles(weights, LANES, nibbles, first_column + j, k, 1);
            for (int64_t row = 0; row < stream->row_count; row++) {
                float *result = stream->result + row * stream->result_pitch + j;
                Vector terms =
                    stream->left[row * stream->left_pitch + k] * vector_load(weights, LANES);
                vector_store(result, vector_load(result, LANES) + terms, LANES);
            }
        }
    }
}

static void multiply_nibbles(const Stream *stream, const Nibbles *given, int64_t first_column,
                             float *desk)
{
    const Nibbles nibbles = *given; /* which no store can then change */
    int64_t groups = nibbles.depth / nibbles.group_size;
    stream_start_sums(stream);
    if (!sum_groups(stream, nibbles.group_size, desk)) {
        multiply_nibbles_by_terms(stream, &nibbles, first_column);
        return;
    }
    for (int64_t column = 0; column < stream->column_count;) {
        NibbleBlock block = find_block(&nibbles, first_column + column);
        for (int64_t row = 0; row < stream->row_count; row += ROW_LIMIT) {
            Span span = {&nibbles,
                         block,
                         0,
                         stream->left + row * stream->left_pitch,
                         desk + row * groups,
                         stream->result + row * stream->result_pitch + column,
                         stream->left_pitch,
                         stream->result_pitch,
                         groups};
#define ROWS(rows) multiply_block(span, rows)
            WITH_CONSTANT(MIN(stream->row_count - row, ROW_LIMIT), ROW_LIMIT, ROWS)
        }
        column += 2 * block.width;
    }
}

static void scale_rows(float *panel, int64_t pitch, int64_t row_count, const float *scales,
                       const float *zeros)
{
    for (int64_t j = 0; j < pitch; j += LANES) {
        Vector scale = vector_load(scales + j, LANES), zero = vector_load(zeros + j, LANES);
        for (float *at = panel + j; at < panel + row_count * pitch; at += pitch)
            vector_store(at, (vector_load(at, LANES) - zero) * scale, LANES);
    }
}

const QuantisedLoops FOR_WIDTH(quantised_loops) = {multiply_chars, multiply_nibbles, unpack_nibbles,
                                                   scale_rows};
