/* Weights of whole levels, which become reals only in registers or in a panel. */
#pragma once

#include "codegen/library/micro/stream.h"

/* A whole right factor, laid out as ir/nibbles.h says. */
typedef struct {
    const uint8_t *bytes;
    int64_t depth, column_count, group_size;
    int split_block;
    const void *pairs; /* a scale and an offset for each column of each group */
    Dtype dtype;       /* of those */
} Nibbles;

/* Of Chars, for each group of each column. */
typedef struct {
    const float *scales, *zeros;
    int64_t group_count;
} Scaling;

/* Both products need a `desk` with a Float for each group of each row. */
typedef struct QuantisedLoops {
    /* The terms lie side by side. */
    void (*multiply_chars)(const Stream *stream, const Scaling *scaling, float *desk);
    /* The stream's columns are whole blocks, from `first_column` on. */
    void (*multiply_nibbles)(const Stream *stream, const Nibbles *nibbles, int64_t first_column,
                             float *desk);
    /* Fills a panel with `pitch` columns. */
    void (*unpack_nibbles)(float *panel, int64_t pitch, const Nibbles *nibbles,
                           int64_t first_column, int64_t first_term, int64_t term_count);
    /* Makes (level - zero) * scale of some rows of a panel. */
    void (*scale_rows)(float *panel, int64_t pitch, int64_t row_count, const float *scales,
                       const float *zeros);
} QuantisedLoops;
