/* A stand-in for cuDNN's convolutions. It takes only packed tensors in the filter's format.
 *
 * So that a caller's other ways are tried too, it has gaps of its own: the algorithms with a
 * workspace support no dilation, and the backward ones no 2x2x2 filter, nor groups in NHWC. */
#include <cudnn.h>
#include <string.h>

#include "tests/cuda/device.h"

enum { RANK_LIMIT = 5, WORKSPACE_SIZE = 1000 };

typedef struct cudnnTensorStruct {
    int rank, sizes[RANK_LIMIT], strides[RANK_LIMIT];
} Tensor;

struct cudnnFilterStruct {
    Tensor tensor;
    cudnnTensorFormat_t format;
};

typedef struct cudnnConvolutionStruct {
    int count, padding[RANK_LIMIT], stride[RANK_LIMIT], dilation[RANK_LIMIT], groups;
    cudnnMathType_t math;
} Window;

struct cudnnContext {
    CUstream stream;
};

#define LIFETIME(Name, Type, kind)                        \
    cudnnStatus_t cudnnCreate##Name(Type *handle)         \
    {                                                     \
        emulator_forbid_capture(__func__);                \
        *handle = emulator_create(kind, sizeof **handle); \
        return CUDNN_STATUS_SUCCESS;                      \
    }                                                     \
    cudnnStatus_t cudnnDestroy##Name(Type handle)         \
    {                                                     \
        emulator_destroy(handle, kind);                   \
        return CUDNN_STATUS_SUCCESS;                      \
    }

LIFETIME(, cudnnHandle_t, "cuDNN handle")
LIFETIME(TensorDescriptor, cudnnTensorDescriptor_t, "tensor descriptor")
LIFETIME(FilterDescriptor, cudnnFilterDescriptor_t, "filter descriptor")
LIFETIME(ConvolutionDescriptor, cudnnConvolutionDescriptor_t, "convolution descriptor")

const char *cudnnGetErrorString(cudnnStatus_t status)
{
    return status == CUDNN_STATUS_SUCCESS ? "CUDNN_STATUS_SUCCESS" : "CUDNN_STATUS_NOT_SUPPORTED";
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream)
{
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

static Tensor packed(cudnnTensorFormat_t format, int rank, const int *sizes)
{
    REQUIRE(rank == 4 || (rank == 5 && format == CUDNN_TENSOR_NCHW));
    Tensor tensor = {rank};
    for (int i = rank - 1, stride = 1; i >= 0; i--) {
        int d = format == CUDNN_TENSOR_NCHW ? i : (int[]){0, 2, 3, 1}[i];
        REQUIRE(sizes[d] > 0);
        tensor.sizes[d] = sizes[d];
        tensor.strides[d] = stride;
        stride *= sizes[d];
    }
    return tensor;
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
                                         int rank, const int sizes[], const int strides[])
{
    REQUIRE(type == CUDNN_DATA_FLOAT);
    *tensor = packed(CUDNN_TENSOR_NCHW, rank, sizes);
    memcpy(tensor->strides, strides, sizeof *strides * rank);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int sizes[])
{
    REQUIRE(type == CUDNN_DATA_FLOAT);
    *filter = (struct cudnnFilterStruct){packed(format, rank, sizes), format};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t window, int count,
                                              const int padding[], const int stride[],
                                              const int dilation[], cudnnConvolutionMode_t mode,
                                              cudnnDataType_t type)
{
    REQUIRE(count >= 2 && count <= 3 && mode == CUDNN_CROSS_CORRELATION &&
            type == CUDNN_DATA_FLOAT);
    *window = (Window){count, .groups = 1};
    for (int i = 0; i < count; i++) {
        REQUIRE(padding[i] >= 0 && stride[i] > 0 && dilation[i] > 0);
        window->padding[2 + i] = padding[i];
        window->stride[2 + i] = stride[i];
        window->dilation[2 + i] = dilation[i];
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t window, int groups)
{
    REQUIRE(groups > 0);
    window->groups = groups;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t window, cudnnMathType_t math)
{
    window->math = math;
    return CUDNN_STATUS_SUCCESS;
}

/* y is the convolution of x with w. Backwards, x gains what y would have taken from it. */
typedef struct {
    Tensor x, w, y;
    Window window;
    bool is_backward;
    float *x_data, *y_data, alpha, beta;
    const float *w_data;
    void *workspace;
    size_t workspace_size;
} Convolution;

static int count_of(const Tensor *tensor)
{
    return tensor->sizes[0] * tensor->strides[0];
}

/* Both directions number their algorithm with a workspace 1, and the one without 0. */
static cudnnStatus_t plan(Convolution *out, const Tensor *x, cudnnFilterDescriptor_t filter,
                          const Window *window, const Tensor *y, int algorithm, bool is_backward)
{
    const Tensor *w = &filter->tensor;
    Tensor packed_x = packed(filter->format, w->rank, x->sizes),
           packed_y = packed(filter->format, w->rank, y->sizes);
    REQUIRE(!memcmp(x, &packed_x, sizeof *x) && !memcmp(y, &packed_y, sizeof *y));
    REQUIRE(window->count == w->rank - 2 && window->math == CUDNN_FMA_MATH);
    REQUIRE(x->sizes[0] == y->sizes[0] && x->sizes[1] == w->sizes[1] * window->groups);
    REQUIRE(y->sizes[1] == w->sizes[0] && w->sizes[0] % window->groups == 0);
    REQUIRE(algorithm == 0 || algorithm == 1);
    bool is_dilated = false, is_cube = w->rank == 5;
    for (int d = 2; d < w->rank; d++) {
        int room =
            x->sizes[d] + 2 * window->padding[d] - (w->sizes[d] - 1) * window->dilation[d] - 1;
        REQUIRE(room >= 0 && y->sizes[d] == 1 + room / window->stride[d]);
        is_dilated |= window->dilation[d] > 1;
        is_cube &= w->sizes[d] == 2;
    }
    *out = (Convolution){*x,      *w,          *y,
                         *window, is_backward, .workspace_size = algorithm ? WORKSPACE_SIZE : 0};
    bool is_mixed = window->groups > 1 && filter->format == CUDNN_TENSOR_NHWC;
    bool has_gap = (algorithm && is_dilated) || (is_backward && (is_cube || is_mixed));
    return has_gap ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

static int index_of(const Tensor *tensor, int offset, int d)
{
    return offset / tensor->strides[d] % tensor->sizes[d];
}

/* Of the element of x that a weight meets at an element of y, or -1 in the padding. */
static int source_offset(const Convolution *all, int at_y, int at_w)
{
    const Window *window = &all->window;
    int group = index_of(&all->y, at_y, 1) / (all->y.sizes[1] / window->groups);
    int offset = index_of(&all->y, at_y, 0) * all->x.strides[0] +
                 (group * all->w.sizes[1] + index_of(&all->w, at_w, 1)) * all->x.strides[1];
    for (int d = 2; d < all->x.rank; d++) {
        int index = index_of(&all->y, at_y, d) * window->stride[d] - window->padding[d] +
                    index_of(&all->w, at_w, d) * window->dilation[d];
        if (index < 0 || index >= all->x.sizes[d])
            return -1;
        offset += index * all->x.strides[d];
    }
    return offset;
}

static void convolve(void *state)
{
    const Convolution *all = state;
    int count = count_of(all->is_backward ? &all->x : &all->y), terms = all->w.strides[0];
    double *sums = NEW(double, count);
    if (all->workspace_size)
        memset(all->workspace, POISON, all->workspace_size);
    for (int at_y = 0; at_y < count_of(&all->y); at_y++) {
        for (int at_w = index_of(&all->y, at_y, 1) * terms, end = at_w + terms; at_w < end;
             at_w++) {
            int at_x = source_offset(all, at_y, at_w);
            if (at_x >= 0)
                sums[all->is_backward ? at_x : at_y] +=
                    (double)all->w_data[at_w] *
                    (all->is_backward ? all->y_data[at_y] : all->x_data[at_x]);
        }
    }
    for (int i = 0; i < count; i++)
        emulator_blend((all->is_backward ? all->x_data : all->y_data) + i, all->alpha * sums[i],
                       all->beta);
    free(sums);
}

static cudnnStatus_t enqueue(cudnnHandle_t handle, Convolution *all, const float *alpha,
                             const void *x, const void *w, void *workspace, size_t workspace_size,
                             const float *beta, const void *y)
{
    emulator_require_live(handle, "cuDNN handle");
    emulator_require_memory(x, sizeof(float) * count_of(&all->x), "cuDNN's x");
    emulator_require_memory(w, sizeof(float) * count_of(&all->w), "cuDNN's w");
    emulator_require_memory(y, sizeof(float) * count_of(&all->y), "cuDNN's y");
    REQUIRE(workspace_size >= all->workspace_size && (uintptr_t)workspace % 16 == 0);
    if (workspace_size)
        emulator_require_memory(workspace, workspace_size, "cuDNN's workspace");
    all->x_data = (float *)x, all->w_data = w, all->y_data = (float *)y;
    all->alpha = *alpha, all->beta = *beta, all->workspace = workspace;
    emulator_enqueue(handle->stream, convolve, all, sizeof *all);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t window, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, size_t *size)
{
    emulator_require_live(handle, "cuDNN handle");
    Convolution all;
    cudnnStatus_t status = plan(&all, x, w, window, y, algorithm, false);
    *size = all.workspace_size;
    return status;
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t window, cudnnTensorDescriptor_t x,
    cudnnConvolutionBwdDataAlgo_t algorithm, size_t *size)
{
    emulator_require_live(handle, "cuDNN handle");
    Convolution all;
    cudnnStatus_t status = plan(&all, x, w, window, y, algorithm, true);
    *size = all.workspace_size;
    return status;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha,
                                      cudnnTensorDescriptor_t x, const void *x_data,
                                      cudnnFilterDescriptor_t w, const void *w_data,
                                      cudnnConvolutionDescriptor_t window,
                                      cudnnConvolutionFwdAlgo_t algorithm, void *workspace,
                                      size_t size, const void *beta, cudnnTensorDescriptor_t y,
                                      void *y_data)
{
    Convolution all;
    cudnnStatus_t status = plan(&all, x, w, window, y, algorithm, false);
    return status ? status
                  : enqueue(handle, &all, alpha, x_data, w_data, workspace, size, beta, y_data);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha,
                                           cudnnFilterDescriptor_t w, const void *w_data,
                                           cudnnTensorDescriptor_t y, const void *y_data,
                                           cudnnConvolutionDescriptor_t window,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void *workspace,
                                           size_t size, const void *beta, cudnnTensorDescriptor_t x,
                                           void *x_data)
{
    Convolution all;
    cudnnStatus_t status = plan(&all, x, w, window, y, algorithm, true);
    return status ? status
                  : enqueue(handle, &all, alpha, x_data, w_data, workspace, size, beta, y_data);
}
