/* What the stand-ins for cuDNN share. */
#pragma once

#include <cudnn.h>

#include "tests/cuda/numbers.h"

struct cudnnContext {
    CUstream stream;
};

/* Indices and flags are only ever virtual, and are then held as Floats. */
static inline NumberFormat cudnn_format(cudnnDataType_t type)
{
    return type == CUDNN_DATA_HALF ? AS_HALF : type == CUDNN_DATA_BFLOAT16 ? AS_BFLOAT16 : AS_FLOAT;
}
