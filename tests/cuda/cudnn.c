/* A stand-in for cuDNN's convolutions. It takes only packed tensors in the filter's format.
 *
 * So that a caller's other ways are tried too, it has gaps of its own: the algorithms with a
 * workspace support no dilation, the backward ones no 2x2x2 filter, nor groups in NHWC, and none
 * takes 16 bits in three dimensions. Its heuristic ranks first a transform, which it will not run.
 */
#include "tests/cuda/cudnn.h"

enum { RANK_LIMIT = 5, WORKSPACE_SIZE = 1000 };

typedef struct cudnnTensorStruct {
    int rank, sizes[RANK_LIMIT], strides[RANK_LIMIT];
    NumberFormat format;
} Tensor;

struct cudnnFilterStruct {
    Tensor tensor;
    cudnnTensorFormat_t format;
};

typedef struct cudnnConvolutionStruct {
    int count, padding[RANK_LIMIT], stride[RANK_LIMIT], dilation[RANK_LIMIT], groups;
    cudnnMathType_t math;
} Window;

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

size_t cudnnGetVersion(void)
{
    return CUDNN_VERSION;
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
    *tensor = packed(CUDNN_TENSOR_NCHW, rank, sizes);
    tensor->format = cudnn_format(type);
    memcpy(tensor->strides, strides, sizeof *strides * rank);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int sizes[])
{
    *filter = (struct cudnnFilterStruct){packed(format, rank, sizes), format};
    filter->tensor.format = cudnn_format(type);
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

typedef enum { X, W, Y } Part;

/* y is the convolution of x with w. Backwards, one of those gains what y would have taken from it.
 */
typedef struct {
    Tensor parts[Y + 1];
    Window window;
    Part made;
    size_t workspace_size;
    void *data[Y + 1], *workspace;
} Convolution;

static int count_of(const Tensor *tensor)
{
    return tensor->sizes[0] * tensor->strides[0];
}

/* All three ways number their algorithm with a workspace 1, and the one without 0. */
static cudnnStatus_t plan(Convolution *out, Part made, const Tensor *x,
                          cudnnFilterDescriptor_t filter, const Window *window, const Tensor *y,
                          int algorithm)
{
    const Tensor *w = &filter->tensor;
    Tensor packed_x = packed(filter->format, w->rank, x->sizes),
           packed_y = packed(filter->format, w->rank, y->sizes);
    packed_x.format = packed_y.format = w->format;
    REQUIRE(!memcmp(x, &packed_x, sizeof *x) && !memcmp(y, &packed_y, sizeof *y));
    REQUIRE(window->count == w->rank - 2);
    REQUIRE(w->format == AS_FLOAT || window->math == CUDNN_TENSOR_OP_MATH);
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
    *out = (Convolution){{*x, *w, *y}, *window, made, algorithm ? WORKSPACE_SIZE : 0};
    bool is_mixed = window->groups > 1 && filter->format == CUDNN_TENSOR_NHWC;
    bool has_gap = (algorithm && is_dilated) || (made != Y && (is_cube || is_mixed)) ||
                   (w->rank == 5 && w->format != AS_FLOAT);
    return has_gap ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

static int index_of(const Tensor *tensor, int offset, int d)
{
    return offset / tensor->strides[d] % tensor->sizes[d];
}

/* The offsets in x and in w of a tap's first term, at an element of y. False in the padding. */
static bool find_terms(const Convolution *all, int tap, int *at)
{
    const Tensor *x = &all->parts[X], *w = &all->parts[W], *y = &all->parts[Y];
    const Window *window = &all->window;
    int output = index_of(y, at[Y], 1), group = output / (y->sizes[1] / window->groups);
    at[X] = index_of(y, at[Y], 0) * x->strides[0] + group * w->sizes[1] * x->strides[1];
    at[W] = output * w->strides[0];
    for (int d = 2; d < x->rank; tap /= w->sizes[d++]) {
        int index = index_of(y, at[Y], d) * window->stride[d] - window->padding[d] +
                    tap % w->sizes[d] * window->dilation[d];
        if (index < 0 || index >= x->sizes[d])
            return false;
        at[X] += index * x->strides[d];
        at[W] += tap % w->sizes[d] * w->strides[d];
    }
    return true;
}

static float *read_factor(const Convolution *all, Part part)
{
    const Tensor *tensor = &all->parts[part];
    float *numbers = NEW(float, count_of(tensor));
    for (int i = 0; i < count_of(tensor); i++) {
        numbers[i] = number_load(tensor->format, all->data[part], i);
        numbers[i] = all->window.math == CUDNN_FMA_MATH ? numbers[i] : number_in_tf32(numbers[i]);
    }
    return numbers;
}

static void convolve(void *state)
{
    const Convolution *all = state;
    const Tensor *w = &all->parts[W], *made = &all->parts[all->made];
    Part first = (all->made + 1) % 3, second = (all->made + 2) % 3;
    float *a = read_factor(all, first), *b = read_factor(all, second);
    double *sums = NEW(double, count_of(made));
    if (all->workspace_size)
        memset(all->workspace, POISON, all->workspace_size);
    for (int at[Y + 1] = {0}; at[Y] < count_of(&all->parts[Y]); at[Y]++) {
        for (int tap = 0; tap < w->strides[0] / w->sizes[1]; tap++) {
            for (int rest = find_terms(all, tap, at) ? w->sizes[1] : 0; rest > 0;
                 rest--, at[X] += all->parts[X].strides[1], at[W] += w->strides[1])
                sums[at[all->made]] += (double)a[at[first]] * b[at[second]];
        }
    }
    for (int i = 0; i < count_of(made); i++)
        number_store(made->format, all->data[all->made], i, sums[i]);
    free(a);
    free(b);
    free(sums);
}

static cudnnStatus_t enqueue(cudnnHandle_t handle, Convolution *all, const void *const *data,
                             void *workspace, size_t workspace_size)
{
    emulator_require_live(handle, "cuDNN handle");
    for (Part part = X; part <= Y; part++) {
        const Tensor *tensor = &all->parts[part];
        REQUIRE((uintptr_t)data[part] % 16 == 0);
        emulator_require_memory(data[part], number_size(tensor->format) * count_of(tensor),
                                "an operand of cuDNN");
        all->data[part] = (void *)data[part];
    }
    REQUIRE(workspace_size >= all->workspace_size && (uintptr_t)workspace % 16 == 0);
    if (workspace_size)
        emulator_require_memory(workspace, workspace_size, "cuDNN's workspace");
    all->workspace = workspace;
    emulator_enqueue(handle->stream, convolve, all, sizeof *all);
    return CUDNN_STATUS_SUCCESS;
}

/* The three functions of one way, whose parameters differ only in their order. */
#define DESCRIPTOR_x cudnnTensorDescriptor_t
#define DESCRIPTOR_y cudnnTensorDescriptor_t
#define DESCRIPTOR_w cudnnFilterDescriptor_t
#define WAY(Name, Short, part, a, b, c, transform)                                                 \
    cudnnStatus_t cudnnGetConvolution##Name##Algorithm_v7(                                         \
        cudnnHandle_t handle, DESCRIPTOR_##a a, DESCRIPTOR_##b b,                                  \
        cudnnConvolutionDescriptor_t window, DESCRIPTOR_##c c, int room, int *count,               \
        cudnnConvolution##Short##AlgoPerf_t *results)                                              \
    {                                                                                              \
        emulator_require_live(handle, "cuDNN handle");                                             \
        Convolution unused;                                                                        \
        REQUIRE(room >= (*count = 3));                                                             \
        for (int i = 0; i < *count; i++)                                                           \
            results[i] = (cudnnConvolution##Short##AlgoPerf_t){                                    \
                i ? 2 - i : transform, i ? plan(&unused, part, x, w, window, y, 2 - i) : 0,        \
                .determinism = i < 2};                                                             \
        return CUDNN_STATUS_SUCCESS;                                                               \
    }                                                                                              \
    cudnnStatus_t cudnnGetConvolution##Name##WorkspaceSize(                                        \
        cudnnHandle_t handle, DESCRIPTOR_##a a, DESCRIPTOR_##b b,                                  \
        cudnnConvolutionDescriptor_t window, DESCRIPTOR_##c c,                                     \
        cudnnConvolution##Short##Algo_t algorithm, size_t *size)                                   \
    {                                                                                              \
        emulator_require_live(handle, "cuDNN handle");                                             \
        Convolution all;                                                                           \
        cudnnStatus_t status = plan(&all, part, x, w, window, y, algorithm);                       \
        *size = all.workspace_size;                                                                \
        return status;                                                                             \
    }                                                                                              \
    cudnnStatus_t cudnnConvolution##Name(                                                          \
        cudnnHandle_t handle, const void *alpha, DESCRIPTOR_##a a, const void *a##_data,           \
        DESCRIPTOR_##b b, const void *b##_data, cudnnConvolutionDescriptor_t window,               \
        cudnnConvolution##Short##Algo_t algorithm, void *workspace, size_t size, const void *beta, \
        DESCRIPTOR_##c c, void *c##_data)                                                          \
    {                                                                                              \
        Convolution all;                                                                           \
        REQUIRE(*(const float *)alpha == 1 && *(const float *)beta == 0);                          \
        REQUIRE(plan(&all, part, x, w, window, y, algorithm) == CUDNN_STATUS_SUCCESS);             \
        return enqueue(handle, &all, (const void *[]){x_data, w_data, y_data}, workspace, size);   \
    }

WAY(Forward, Fwd, Y, x, w, y, CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD)
WAY(BackwardData, BwdData, X, w, y, x, CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT)
WAY(BackwardFilter, BwdFilter, W, x, y, w, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT)
