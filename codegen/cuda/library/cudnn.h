/* What the files that call cuDNN share. */
#pragma once

#include <cudnn.h>

#include "codegen/cuda/library/session.h"

typedef struct Cudnn {
    cudnnHandle_t handle;
    void *stream; /* that the handle has */
    /* To destroy in the end. */
    VEC(cudnnTensorDescriptor_t) tensors;
    VEC(cudnnFilterDescriptor_t) filters;
    VEC(cudnnConvolutionDescriptor_t) windows;
    VEC(cudnnBackendDescriptor_t) descriptors;
} Cudnn;

bool cudnn_check(const LibrarySession *session, cudnnStatus_t status);
/* Its handle is then on the GPU's present stream. */
bool cudnn_open(LibrarySession *session);

static inline cudnnDataType_t cudnn_type(Dtype dtype)
{
    return dtype == DTYPE_HALF       ? CUDNN_DATA_HALF
           : dtype == DTYPE_BFLOAT16 ? CUDNN_DATA_BFLOAT16
           : dtype == DTYPE_INT      ? CUDNN_DATA_INT32
           : dtype == DTYPE_BOOL     ? CUDNN_DATA_BOOLEAN
                                     : CUDNN_DATA_FLOAT;
}
