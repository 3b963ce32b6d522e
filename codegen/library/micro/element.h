/* Elements of the dtypes that the loops take: Float, Half, BFloat16 and Char. */
#pragma once

#include "ir/dtype.h"

static inline int element_bytes(Dtype dtype)
{
    return dtype == DTYPE_FLOAT ? 4 : dtype == DTYPE_CHAR ? 1 : 2;
}

static inline void *element_at(Dtype dtype, const void *data, int64_t place)
{
    return (char *)data + place * element_bytes(dtype);
}
