/* Products at the speed of memory. */
#pragma once

#include <string.h>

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

/* For loops that add to the result. */
static inline void stream_start_sums(const Stream *stream)
{
    size_t size = sizeof(float) * (size_t)stream->column_count;
    for (int64_t row = 0; row < stream->row_count; row++) {
        if (stream->bias)
            memcpy(stream->result + row * stream->result_pitch, stream->bias, size);
        else
            memset(stream->result + row * stream->result_pitch, 0, size);
    }
}

typedef struct StreamLoops {
    void (*along_terms)(const Stream *stream); /* which lie side by side in the right factor */
    void (*along_columns)(const Stream *stream);
} StreamLoops;
