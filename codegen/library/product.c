/* Matrix products. One with a constant weight runs as a 1x1 convolution: on AVX2 that is the only
 * primitive of oneDNN that takes a packed weight, where matmul and inner product pack it again at
 * every call. The rest go to sgemm, which takes either order and any pitch in place. */
#include <string.h>

#include "codegen/library/matrix.h"

static bool is_shared(const RoutineOperand *factor)
{
    for (int i = 0; i < factor->rank - 2; i++)
        if (factor->strides[i] != 0)
            return false;
    return true;
}

/* Makes all the rows one matrix, if they are evenly spaced. */
static bool join_rows(RoutineOperand *operand)
{
    int last = operand->rank - 1;
    int64_t rows = 1, pitch = 0;
    for (int i = last - 1; i >= 0; i--) {
        if (rows == 1)
            pitch = operand->strides[i];
        else if (operand->sizes[i] > 1 && operand->strides[i] != rows * pitch)
            return false;
        rows *= operand->sizes[i];
    }
    *operand = (RoutineOperand){operand->dtype,
                                operand->buffer,
                                2,
                                {rows, operand->sizes[last]},
                                {pitch, operand->strides[last]}};
    return true;
}

/* A dense matrix as an image that is one pixel high. */
static RoutineOperand as_image(const RoutineOperand *matrix)
{
    int64_t channels = matrix->sizes[matrix->rank - 1];
    RoutineOperand image = {DTYPE_FLOAT, 0, 4, {1, channels, 1, layout_count(matrix) / channels}};
    return layout_dense(&image, 1);
}

static bool prepare_packed(PreparedRoutine *prepared, Diagnostic *diagnostic)
{
    const Routine *routine = &prepared->routine;
    const RoutineOperand *right = &routine->right;
    int last = right->rank - 1;
    prepared->left = stage_rows(prepared, &routine->left);
    prepared->result = stage_rows(prepared, &routine->result);
    Routine shape = {ROUTINE_CONVOLUTION,
                     .result = as_image(&routine->result),
                     .left = as_image(&routine->left),
                     .right = {DTYPE_FLOAT,
                               right->buffer,
                               4,
                               {right->sizes[last], right->sizes[last - 1], 1, 1},
                               {right->strides[last], right->strides[last - 1]}},
                     .bias = routine->bias,
                     .stride = {1, 1},
                     .dilation = {1, 1},
                     .groups = 1};
    return convolution_create(prepared, &shape, diagnostic);
}

bool product_prepare(PreparedRoutine *prepared, Diagnostic *diagnostic)
{
    const Routine *routine = &prepared->routine;
    if (routine->is_packed && is_shared(&routine->right))
        return prepare_packed(prepared, diagnostic);
    RoutineOperand left = routine->left, result = routine->result;
    bool is_one = is_shared(&routine->right) && join_rows(&left) && join_rows(&result);
    prepared->left = matrix_stage_factor(prepared, is_one ? &left : &routine->left);
    prepared->right = matrix_stage_factor(prepared, &routine->right);
    prepared->bias = stage_rows(prepared, &routine->bias);
    prepared->result = matrix_stage_result(prepared, is_one ? &result : &routine->result);
    return true;
}

static dnnl_status_t multiply(const PreparedRoutine *prepared, const Addresses *at, int64_t index)
{
    Matrix result = matrix_at(&prepared->result, at->result, index);
    for (int64_t i = 0; at->bias && i < result.rows; i++)
        memcpy(result.data + i * result.pitch, at->bias, sizeof(float) * result.columns);
    return matrix_multiply(result, matrix_at(&prepared->left, at->left, index),
                           matrix_at(&prepared->right, at->right, index), at->bias != NULL);
}

bool product_run(const PreparedRoutine *prepared, void *const *buffers, Diagnostic *diagnostic)
{
    if (prepared->convolution)
        return convolution_run(prepared, buffers, diagnostic);
    const RoutineOperand *result = &prepared->result.used;
    int64_t count = 1;
    for (int i = 0; i < result->rank - 2; i++)
        count *= result->sizes[i];
    return matrix_run_tasks(prepared, buffers, multiply, count, diagnostic);
}
