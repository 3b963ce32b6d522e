/* Copies that change the layout, the dtype or both. */
#pragma once

#include "ir/dtype.h"

typedef struct {
    int64_t size, to, from; /* the last two are strides */
} CopyAxis;

/* It is quick where the columns lie side by side in the target, and they or the rows do in the
 * source. The dtypes are Float, Half or BFloat16, and the source may be of Chars. */
typedef struct {
    Dtype to, from;
    CopyAxis columns, rows, layers;
} CopyShape;

/* Of those dtypes. */
static inline int element_bytes(Dtype dtype)
{
    return dtype == DTYPE_FLOAT ? 4 : dtype == DTYPE_CHAR ? 1 : 2;
}

static inline void *element_at(Dtype dtype, const void *data, int64_t place)
{
    return (char *)data + place * element_bytes(dtype);
}

typedef struct CopyLoops {
    void (*copy)(const CopyShape *shape, void *target, const void *source);
} CopyLoops;
