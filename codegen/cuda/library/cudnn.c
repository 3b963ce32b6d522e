/* Convolutions through cuDNN. A transposed one is the backward pass of its opposite. */
#include <cudnn.h>
#include <limits.h>

#include "codegen/cuda/library/session.h"

enum { LEAST_RANK = 4 };

typedef struct {
    cudnnTensorDescriptor_t left, result;
    cudnnFilterDescriptor_t weight;
    cudnnConvolutionDescriptor_t window;
    int algorithm;
    size_t workspace_size;
} Plan;

typedef struct Cudnn {
    cudnnHandle_t handle;
    VEC(Plan *) plans;
} Cudnn;

static bool check(const LibrarySession *session, cudnnStatus_t status)
{
    return status == CUDNN_STATUS_SUCCESS ||
           diagnose(session->diagnostic, "cuDNN failed: %s", cudnnGetErrorString(status));
}

static bool open_cudnn(LibrarySession *session)
{
    if (session->cudnn)
        return true;
    cudnnHandle_t handle;
    if (!check(session, cudnnCreate(&handle)))
        return false;
    session->cudnn = arena_copy(&session->arena, &(Cudnn){handle}, sizeof(Cudnn));
    if (check(session, cudnnSetStream(handle, session->gpu->stream)))
        return true;
    cudnn_close(session);
    return false;
}

void cudnn_close(LibrarySession *session)
{
    if (!session->cudnn)
        return;
    FOR_EACH (each, &session->cudnn->plans) {
        const Plan *plan = *each;
        if (plan->left)
            cudnnDestroyTensorDescriptor(plan->left);
        if (plan->result)
            cudnnDestroyTensorDescriptor(plan->result);
        if (plan->weight)
            cudnnDestroyFilterDescriptor(plan->weight);
        if (plan->window)
            cudnnDestroyConvolutionDescriptor(plan->window);
    }
    vec_free(&session->cudnn->plans);
    cudnnDestroy(session->cudnn->handle);
    session->cudnn = NULL;
}

/* cuDNN counts in ints, and pads both ends alike. That will do if it gives the same sizes. */
static bool suits(const Routine *routine)
{
    const RoutineOperand *image = routine->is_transposed ? &routine->result : &routine->left,
                         *features = routine->is_transposed ? &routine->left : &routine->result;
    bool fits = operand_count(image) <= INT_MAX && operand_count(features) <= INT_MAX &&
                operand_count(&routine->right) <= INT_MAX;
    for (int i = 0; fits && i < image->rank - 2; i++) {
        int64_t padded = image->sizes[2 + i] + 2 * routine->padding_before[i];
        int64_t room = padded - 1 - (routine->right.sizes[2 + i] - 1) * routine->dilation[i];
        fits = room >= 0 && room / routine->stride[i] + 1 == features->sizes[2 + i] &&
               MAX(padded, MAX(routine->stride[i], routine->dilation[i])) <= INT_MAX;
    }
    return fits;
}

typedef struct {
    int at[ROUTINE_RANK_LIMIT];
} Ints;

/* A line is given a second dimension after its first, for which `missing` stands. */
static Ints narrowed(const int64_t *numbers, int count, int missing)
{
    Ints ints;
    for (int i = 0; i < ROUTINE_RANK_LIMIT; i++)
        ints.at[i] = i < count ? (int)numbers[i] : missing;
    return ints;
}

static bool describe_tensor(const LibrarySession *session, cudnnTensorDescriptor_t *descriptor,
                            const RoutineOperand *layout)
{
    int rank = layout->rank;
    Ints sizes = narrowed(layout->sizes, rank, 1),
         strides = narrowed(layout->strides, rank, (int)layout->strides[rank - 1]);
    return check(session, cudnnCreateTensorDescriptor(descriptor)) &&
           check(session, cudnnSetTensorNdDescriptor(*descriptor, CUDNN_DATA_FLOAT,
                                                     MAX(rank, LEAST_RANK), sizes.at, strides.at));
}

/* Without CUDNN_FMA_MATH it would multiply in TF32. */
static bool describe(const LibrarySession *session, Plan *plan, const Routine *routine,
                     int innermost)
{
    int rank = MAX(routine->right.rank, LEAST_RANK), spatial = routine->right.rank - 2;
    RoutineOperand left = layout_dense(&routine->left, innermost),
                   result = layout_dense(&routine->result, innermost);
    Ints sizes = narrowed(routine->right.sizes, routine->right.rank, 1),
         padding = narrowed(routine->padding_before, spatial, 0),
         stride = narrowed(routine->stride, spatial, 1),
         dilation = narrowed(routine->dilation, spatial, 1);
    cudnnTensorFormat_t format = innermost == 1 ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
    return describe_tensor(session, &plan->left, &left) &&
           describe_tensor(session, &plan->result, &result) &&
           check(session, cudnnCreateFilterDescriptor(&plan->weight)) &&
           check(session, cudnnSetFilterNdDescriptor(plan->weight, CUDNN_DATA_FLOAT, format, rank,
                                                     sizes.at)) &&
           check(session, cudnnCreateConvolutionDescriptor(&plan->window)) &&
           check(session, cudnnSetConvolutionNdDescriptor(
                              plan->window, rank - 2, padding.at, stride.at, dilation.at,
                              CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT)) &&
           check(session, cudnnSetConvolutionGroupCount(plan->window, (int)routine->groups)) &&
           check(session, cudnnSetConvolutionMathType(plan->window, CUDNN_FMA_MATH));
}

/* cuDNN 9 tells its reasons apart within a thousand. */
static bool is_unsupported(cudnnStatus_t status)
{
    return status == CUDNN_STATUS_NOT_SUPPORTED ||
           status / 1000 * 1000 == CUDNN_STATUS_NOT_SUPPORTED;
}

/* Only plain sums of products: transforms would round more, and spread a NaN. */
static cudnnStatus_t choose_algorithm(cudnnHandle_t handle, Plan *plan, bool is_transposed)
{
    static const int forward[] = {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                  CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM},
                     backward[] = {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
                                   CUDNN_CONVOLUTION_BWD_DATA_ALGO_0};
    cudnnStatus_t status = CUDNN_STATUS_NOT_SUPPORTED;
    for (int i = 0; i < COUNT_OF(forward) && is_unsupported(status); i++) {
        plan->algorithm = is_transposed ? backward[i] : forward[i];
        status = is_transposed ? cudnnGetConvolutionBackwardDataWorkspaceSize(
                                     handle, plan->weight, plan->left, plan->window, plan->result,
                                     plan->algorithm, &plan->workspace_size)
                               : cudnnGetConvolutionForwardWorkspaceSize(
                                     handle, plan->left, plan->weight, plan->window, plan->result,
                                     plan->algorithm, &plan->workspace_size);
    }
    return status;
}

static bool convolve(const PreparedRoutine *prepared, const Views *at)
{
    const Plan *plan = prepared->plan;
    cudnnHandle_t handle = prepared->session->cudnn->handle;
    void *workspace = plan->workspace_size ? prepared->scratch + prepared->work_offset : NULL;
    const float alpha = 1, beta = at->bias.data ? 1 : 0;
    return check(
        prepared->session,
        prepared->routine.is_transposed
            ? cudnnConvolutionBackwardData(handle, &alpha, plan->weight, at->right.data, plan->left,
                                           at->left.data, plan->window, plan->algorithm, workspace,
                                           plan->workspace_size, &beta, plan->result,
                                           at->result.data)
            : cudnnConvolutionForward(handle, &alpha, plan->left, at->left.data, plan->weight,
                                      at->right.data, plan->window, plan->algorithm, workspace,
                                      plan->workspace_size, &beta, plan->result, at->result.data));
}

/* All three operands have one format: channels-last if that saves copying an image. */
static bool prefers_channels_last(const Routine *routine)
{
    int last = routine->left.rank - 1, score = 0;
    const RoutineOperand *images[] = {&routine->left, &routine->result};
    for (int i = 0; routine->left.rank <= LEAST_RANK && i < COUNT_OF(images); i++) {
        RoutineOperand pixels = layout_dense(images[i], 1), planes = layout_dense(images[i], last);
        score +=
            layout_strides_match(images[i], &pixels) - layout_strides_match(images[i], &planes);
    }
    return score > 0;
}

static DeviceOperand stage_dense(PreparedRoutine *prepared, const RoutineOperand *given,
                                 int innermost)
{
    return session_stage(prepared, given, layout_dense(given, innermost));
}

static bool try_format(PreparedRoutine *prepared, int innermost)
{
    LibrarySession *session = prepared->session;
    const Routine *routine = &prepared->routine;
    Plan *plan = ARENA_NEW(&session->arena, Plan, 1);
    vec_push(&session->cudnn->plans, plan);
    if (!describe(session, plan, routine, innermost))
        return false;
    cudnnStatus_t status = choose_algorithm(session->cudnn->handle, plan, routine->is_transposed);
    if (status != CUDNN_STATUS_SUCCESS)
        return is_unsupported(status) || check(session, status);

    prepared->result = stage_dense(prepared, &routine->result, innermost);
    prepared->left = stage_dense(prepared, &routine->left, innermost);
    prepared->right = stage_dense(prepared, &routine->right, innermost);
    prepared->work_offset = session_reserve(prepared, plan->workspace_size);
    prepared->plan = plan;
    prepared->run = convolve;
    return true;
}

/* It supports the most with channels first. */
bool cudnn_prepare(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    if (!suits(routine))
        return true;
    return open_cudnn(prepared->session) &&
           (!prefers_channels_last(routine) || try_format(prepared, 1)) &&
           (prepared->run || try_format(prepared, routine->left.rank - 1));
}
