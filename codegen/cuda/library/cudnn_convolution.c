/* Convolutions through cuDNN, which sees each as one of three ways round an image, a filter and the
 * features that they make. A transposed convolution makes the image, and a gradient the filter. */
#include <limits.h>

#include "codegen/cuda/library/cudnn.h"

enum { LEAST_RANK = 4, ALGORITHM_LIMIT = 16 };
typedef enum { IMAGE, FILTER, FEATURES, PART_COUNT } Part;

typedef struct {
    Part made;
    int roles[PART_COUNT];
    cudnnTensorDescriptor_t image, features;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t window;
    int algorithm;
    size_t workspace_size, workspace_offset;
} Plan;

static Plan assign_roles(const Routine *routine)
{
    if (routine->kind == ROUTINE_WEIGHT_GRADIENT)
        return (Plan){FILTER, {OPERAND_LEFT, OPERAND_RESULT, OPERAND_RIGHT}};
    return routine->is_transposed ? (Plan){IMAGE, {OPERAND_RESULT, OPERAND_RIGHT, OPERAND_LEFT}}
                                  : (Plan){FEATURES, {OPERAND_LEFT, OPERAND_RIGHT, OPERAND_RESULT}};
}

/* cuDNN counts in ints, and pads both ends alike. That will do if it gives the same sizes. */
static bool suits(const Routine *routine, const Plan *plan)
{
    const RoutineOperand *image = routine_operand(routine, plan->roles[IMAGE]),
                         *filter = routine_operand(routine, plan->roles[FILTER]),
                         *features = routine_operand(routine, plan->roles[FEATURES]);
    bool fits = operand_count(image) <= INT_MAX && operand_count(features) <= INT_MAX &&
                operand_count(filter) <= INT_MAX;
    for (int i = 0; fits && i < image->rank - 2; i++) {
        int64_t padded = image->sizes[2 + i] + 2 * routine->padding_before[i];
        int64_t room = padded - 1 - (filter->sizes[2 + i] - 1) * routine->dilation[i];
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

/* What all three operands have in common. */
typedef struct {
    Dtype dtype;
    int innermost;
} Format;

static bool describe_tensor(LibrarySession *session, cudnnTensorDescriptor_t *descriptor,
                            const RoutineOperand *given, Format format)
{
    RoutineOperand dense = layout_dense(given, format.innermost);
    int rank = dense.rank;
    Ints sizes = narrowed(dense.sizes, rank, 1),
         strides = narrowed(dense.strides, rank, (int)dense.strides[rank - 1]);
    if (!cudnn_check(session, cudnnCreateTensorDescriptor(descriptor)))
        return false;
    vec_push(&session->cudnn->tensors, *descriptor);
    return cudnn_check(session,
                       cudnnSetTensorNdDescriptor(*descriptor, cudnn_type(format.dtype),
                                                  MAX(rank, LEAST_RANK), sizes.at, strides.at));
}

static bool describe_filter(LibrarySession *session, cudnnFilterDescriptor_t *descriptor,
                            const RoutineOperand *given, Format format)
{
    Ints sizes = narrowed(given->sizes, given->rank, 1);
    if (!cudnn_check(session, cudnnCreateFilterDescriptor(descriptor)))
        return false;
    vec_push(&session->cudnn->filters, *descriptor);
    return cudnn_check(session, cudnnSetFilterNdDescriptor(
                                    *descriptor, cudnn_type(format.dtype),
                                    format.innermost == 1 ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
                                    MAX(given->rank, LEAST_RANK), sizes.at));
}

/* Its default is to multiply Floats in TF32. */
static bool describe_window(LibrarySession *session, cudnnConvolutionDescriptor_t *window,
                            const Routine *routine, Dtype dtype)
{
    int count = routine->left.rank - 2;
    Ints padding = narrowed(routine->padding_before, count, 0),
         stride = narrowed(routine->stride, count, 1),
         dilation = narrowed(routine->dilation, count, 1);
    cudnnMathType_t math = dtype != DTYPE_FLOAT   ? CUDNN_TENSOR_OP_MATH
                           : routine->allows_tf32 ? CUDNN_DEFAULT_MATH
                                                  : CUDNN_FMA_MATH;
    if (!cudnn_check(session, cudnnCreateConvolutionDescriptor(window)))
        return false;
    vec_push(&session->cudnn->windows, *window);
    return cudnn_check(session, cudnnSetConvolutionNdDescriptor(
                                    *window, MAX(count, LEAST_RANK - 2), padding.at, stride.at,
                                    dilation.at, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT)) &&
           cudnn_check(session, cudnnSetConvolutionGroupCount(*window, (int)routine->groups)) &&
           cudnn_check(session, cudnnSetConvolutionMathType(*window, math));
}

/* The algorithms that the heuristic expects to be fastest come first. Gives how many there are.
 * Those that sum by atomics, and so differ from run to run, come last. */
static int rank_algorithms(cudnnHandle_t handle, const Plan *plan, int *ranked)
{
    int found = 0, count = 0;
#define RANK(Way, Result, ...)                                                                   \
    do {                                                                                         \
        Result results[ALGORITHM_LIMIT];                                                         \
        if (cudnnGetConvolution##Way##Algorithm_v7(handle, __VA_ARGS__, ALGORITHM_LIMIT, &found, \
                                                   results) != CUDNN_STATUS_SUCCESS)             \
            return 0;                                                                            \
        for (int i = 0; i < 2 * found; i++) {                                                    \
            const Result *result = &results[i % found];                                          \
            if (result->status == CUDNN_STATUS_SUCCESS &&                                        \
                (result->determinism == CUDNN_DETERMINISTIC) == (i < found))                     \
                ranked[count++] = result->algo;                                                  \
        }                                                                                        \
    } while (0)
    if (plan->made == FEATURES)
        RANK(Forward, cudnnConvolutionFwdAlgoPerf_t, plan->image, plan->filter, plan->window,
             plan->features);
    else if (plan->made == IMAGE)
        RANK(BackwardData, cudnnConvolutionBwdDataAlgoPerf_t, plan->filter, plan->features,
             plan->window, plan->image);
    else
        RANK(BackwardFilter, cudnnConvolutionBwdFilterAlgoPerf_t, plan->image, plan->features,
             plan->window, plan->filter);
#undef RANK
    return count;
}

/* Winograd's and Fourier's transforms would round more, and spread a NaN. */
static bool sums_plainly(const Plan *plan)
{
    if (plan->made == FEATURES)
        return plan->algorithm <= CUDNN_CONVOLUTION_FWD_ALGO_DIRECT;
    if (plan->made == IMAGE)
        return plan->algorithm <= CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
    return plan->algorithm <= CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1 ||
           plan->algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3;
}

static cudnnStatus_t find_workspace(cudnnHandle_t handle, Plan *plan)
{
    size_t *size = &plan->workspace_size;
    if (plan->made == FEATURES)
        return cudnnGetConvolutionForwardWorkspaceSize(
            handle, plan->image, plan->filter, plan->window, plan->features, plan->algorithm, size);
    if (plan->made == IMAGE)
        return cudnnGetConvolutionBackwardDataWorkspaceSize(
            handle, plan->filter, plan->features, plan->window, plan->image, plan->algorithm, size);
    return cudnnGetConvolutionBackwardFilterWorkspaceSize(
        handle, plan->image, plan->features, plan->window, plan->filter, plan->algorithm, size);
}

static bool choose_algorithm(cudnnHandle_t handle, Plan *plan)
{
    enum { WORKSPACE_LIMIT = 1 << 30 };
    int ranked[ALGORITHM_LIMIT];
    for (int i = 0, count = rank_algorithms(handle, plan, ranked); i < count; i++) {
        plan->algorithm = ranked[i];
        if (sums_plainly(plan) && find_workspace(handle, plan) == CUDNN_STATUS_SUCCESS &&
            plan->workspace_size <= WORKSPACE_LIMIT)
            return true;
    }
    return false;
}

static cudnnStatus_t enqueue(const PreparedRoutine *prepared, const DeviceView *at)
{
    const Plan *plan = prepared->plan;
    cudnnHandle_t handle = prepared->session->cudnn->handle;
    size_t size = plan->workspace_size;
    void *workspace = size ? prepared->scratch + plan->workspace_offset : NULL;
    void *image = at[plan->roles[IMAGE]].data, *filter = at[plan->roles[FILTER]].data,
         *features = at[plan->roles[FEATURES]].data;
    const float one = 1, zero = 0;
    if (plan->made == FEATURES)
        return cudnnConvolutionForward(handle, &one, plan->image, image, plan->filter, filter,
                                       plan->window, plan->algorithm, workspace, size, &zero,
                                       plan->features, features);
    if (plan->made == IMAGE)
        return cudnnConvolutionBackwardData(handle, &one, plan->filter, filter, plan->features,
                                            features, plan->window, plan->algorithm, workspace,
                                            size, &zero, plan->image, image);
    return cudnnConvolutionBackwardFilter(handle, &one, plan->image, image, plan->features,
                                          features, plan->window, plan->algorithm, workspace, size,
                                          &zero, plan->filter, filter);
}

static bool run(const PreparedRoutine *prepared, const DeviceView *at)
{
    LibrarySession *session = prepared->session;
    return cudnn_open(session) && cudnn_check(session, enqueue(prepared, at)) &&
           kernel_finish(session, at[OPERAND_RESULT], at[OPERAND_BIAS], 1, ACTIVATION_NONE);
}

/* If that saves copying an image. */
static bool prefers_channels_last(const Routine *routine, const Plan *plan)
{
    int last = routine->left.rank - 1, score = 0;
    for (Part part = IMAGE; last < LEAST_RANK && part <= FEATURES; part += FEATURES) {
        const RoutineOperand *image = routine_operand(routine, plan->roles[part]);
        RoutineOperand pixels = layout_dense(image, 1), planes = layout_dense(image, last);
        score += layout_strides_match(image, &pixels) - layout_strides_match(image, &planes);
    }
    return score > 0;
}

static bool try_format(PreparedRoutine *prepared, Plan plan, Format format)
{
    LibrarySession *session = prepared->session;
    const Routine *routine = &prepared->routine;
    const RoutineOperand *parts[PART_COUNT];
    for (Part part = 0; part < PART_COUNT; part++)
        parts[part] = routine_operand(routine, plan.roles[part]);
    if (!describe_tensor(session, &plan.image, parts[IMAGE], format) ||
        !describe_tensor(session, &plan.features, parts[FEATURES], format) ||
        !describe_filter(session, &plan.filter, parts[FILTER], format) ||
        !describe_window(session, &plan.window, routine, format.dtype))
        return false;
    if (!choose_algorithm(session->cudnn->handle, &plan))
        return true;
    for (Part part = 0; part < PART_COUNT; part++)
        stage_as(prepared, plan.roles[part], layout_dense(parts[part], format.innermost),
                 format.dtype);
    plan.workspace_offset = session_reserve(prepared, plan.workspace_size);
    *NEW_PLAN(prepared, Plan) = plan;
    prepared->run = run;
    return true;
}

/* It supports the most with channels first, and in Float. */
bool cudnn_prepare_convolution(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    Plan plan = assign_roles(routine);
    if (!suits(routine, &plan))
        return true;
    Dtype dtype =
        stage_dtype(routine) == routine->result.dtype ? routine->result.dtype : DTYPE_FLOAT;
    int last = routine->left.rank - 1;
    Format formats[] = {{dtype, prefers_channels_last(routine, &plan) ? 1 : last},
                        {dtype, last},
                        {DTYPE_FLOAT, last}};
    bool ok = cudnn_open(prepared->session);
    for (int i = 0; ok && !prepared->run && i < COUNT_OF(formats); i++)
        ok = try_format(prepared, plan, formats[i]);
    return ok;
}
