#include "codegen/cuda/library/cudnn.h"

bool cudnn_check(const LibrarySession *session, cudnnStatus_t status)
{
    return status == CUDNN_STATUS_SUCCESS ||
           diagnose(session->diagnostic, "cuDNN failed: %s", cudnnGetErrorString(status));
}

bool cudnn_open(LibrarySession *session)
{
    cudnnHandle_t handle;
    if (!session->cudnn) {
        if (!cudnn_check(session, cudnnCreate(&handle)))
            return false;
        session->cudnn = arena_copy(&session->arena, &(Cudnn){handle}, sizeof(Cudnn));
    }
    Cudnn *cudnn = session->cudnn;
    if (cudnn->stream != session->gpu->stream &&
        !cudnn_check(session, cudnnSetStream(cudnn->handle, session->gpu->stream)))
        return false;
    cudnn->stream = session->gpu->stream;
    return true;
}

void cudnn_close(LibrarySession *session)
{
    Cudnn *cudnn = session->cudnn;
    if (!cudnn)
        return;
    FOR_EACH (tensor, &cudnn->tensors)
        cudnnDestroyTensorDescriptor(*tensor);
    FOR_EACH (filter, &cudnn->filters)
        cudnnDestroyFilterDescriptor(*filter);
    FOR_EACH (window, &cudnn->windows)
        cudnnDestroyConvolutionDescriptor(*window);
    while (cudnn->descriptors.count)
        cudnnBackendDestroyDescriptor(vec_pop(&cudnn->descriptors));
    vec_free(&cudnn->tensors);
    vec_free(&cudnn->filters);
    vec_free(&cudnn->windows);
    vec_free(&cudnn->descriptors);
    cudnnDestroy(cudnn->handle);
    session->cudnn = NULL;
}
