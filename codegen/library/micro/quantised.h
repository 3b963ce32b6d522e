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

typedef struct QuantisedLoops {
    /* The stream's columns are whole blocks, from `first_column` on.
     * `desk` has room for a Float for each group of each row. */
    void (*multiply_nibbles)(const Stream *stream, const Nibbles *nibbles, int64_t first_column,
                             float *desk);
    /* Fills a panel with `pitch` columns. */
    void (*unpack_nibbles)(float *panel, int64_t pitch, const Nibbles *nibbles,
                           int64_t first_column, int64_t first_term, int64_t term_count);
    /* Makes (level - zero) * scale of some rows of a panel. */
    void (*scale_rows)(float *panel, int64_t pitch, int64_t row_count, const float *scales,
                       const float *zeros);
} QuantisedLoops;
