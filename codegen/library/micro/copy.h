/* Copies that change the layout, the dtype or both. */
#pragma once

#include "codegen/library/micro/element.h"

typedef struct {
    int64_t size, to, from; /* the last two are strides */
} CopyAxis;

/* It is quick where the columns lie side by side in the target, and they or the rows do in the
 * source. The dtypes are Float, Half or BFloat16, and the source may be of Chars. */
typedef struct {
    Dtype to, from;
    CopyAxis columns, rows, layers;
} CopyShape;

typedef struct CopyLoops {
    void (*copy)(const CopyShape *shape, void *target, const void *source);
} CopyLoops;
