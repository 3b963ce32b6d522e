/* Products at the speed of memory. */
#pragma once

#include "ir/dtype.h"

/* A product of a few rows, which reads its right factor once, where and as it lies. */
typedef struct {
    int64_t row_count, column_count, depth;
    float *result;
    int64_t result_pitch;
    const float *left;
    int64_t left_pitch;
    const void *right;
    Dtype dtype;
    int64_t pitch;     /* its stride that is not 1 */
    const float *bias; /* or NULL */
} Stream;

typedef struct StreamLoops {
    void (*along_terms)(const Stream *stream); /* which lie side by side in the right factor */
    void (*along_columns)(const Stream *stream);
} StreamLoops;
