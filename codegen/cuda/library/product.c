/* Products, and attention as two of them around a softmax. */
#include "codegen/cuda/library/session.h"

enum { BATCH, HEAD, LENGTH, FEATURE };

static DeviceOperand stage_matrices(PreparedRoutine *prepared, const RoutineOperand *given)
{
    if (!layout_is_given(given) || cublas_takes(given))
        return (DeviceOperand){*given};
    return session_stage(prepared, given, layout_matrices(given));
}

static bool prepare_matrices(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    prepared->result = stage_matrices(prepared, &routine->result);
    prepared->left = stage_matrices(prepared, &routine->left);
    prepared->right = stage_matrices(prepared, &routine->right);
    prepared->values = stage_matrices(prepared, &routine->values);
    return cublas_open(prepared->session);
}

static bool multiply(const PreparedRoutine *prepared, const Views *at)
{
    return cublas_multiply(prepared->session, at->result, at->left, at->right, at->bias.data);
}

bool product_prepare(PreparedRoutine *prepared)
{
    prepared->run = multiply;
    return prepare_matrices(prepared);
}

static RoutineOperand scores_layout(const Routine *routine)
{
    RoutineOperand scores = routine->left;
    scores.sizes[FEATURE] = routine->right.sizes[LENGTH];
    return layout_dense(&scores, FEATURE);
}

/* Splits the heads into the runs that share their keys. Keys and values repeat along a run. */
static DeviceView in_runs(const Routine *routine, DeviceView view)
{
    int64_t runs = routine->right.sizes[HEAD], run = routine->left.sizes[HEAD] / runs;
    const int64_t *sizes = view.layout.sizes, *strides = view.layout.strides;
    bool repeats = sizes[HEAD] == runs;
    return (DeviceView){
        {.rank = 5,
         .sizes = {sizes[BATCH], runs, run, sizes[LENGTH], sizes[FEATURE]},
         .strides = {strides[BATCH], strides[HEAD] * (repeats ? 1 : run),
                     repeats ? 0 : strides[HEAD], strides[LENGTH], strides[FEATURE]}},
        view.data};
}

static bool attend(const PreparedRoutine *prepared, const Views *at)
{
    const Routine *routine = &prepared->routine;
    DeviceView scores = {scores_layout(routine),
                         (float *)(prepared->scratch + prepared->work_offset)};
    return cublas_multiply(prepared->session, in_runs(routine, scores), in_runs(routine, at->left),
                           view_transposed(in_runs(routine, at->right)), false) &&
           kernel_softmax(prepared, scores, at->bias) &&
           cublas_multiply(prepared->session, in_runs(routine, at->result),
                           in_runs(routine, scores), in_runs(routine, at->values), false);
}

bool attention_prepare(PreparedRoutine *prepared)
{
    RoutineOperand scores = scores_layout(&prepared->routine);
    prepared->work_offset = session_reserve(prepared, sizeof(float) * operand_count(&scores));
    prepared->run = attend;
    return prepare_matrices(prepared) && kernel_load(prepared->session, KERNEL_SOFTMAX);
}
