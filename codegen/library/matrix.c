#include "codegen/library/matrix.h"

/* Whether dimension `inner` is dense, and `outer` steps over the whole of it. */
static bool is_laid_along(const RoutineOperand *operand, int outer, int inner)
{
    return (operand->sizes[inner] == 1 || operand->strides[inner] == 1) &&
           (operand->sizes[outer] == 1 || operand->strides[outer] >= operand->sizes[inner]);
}

static bool is_row_major(const RoutineOperand *operand)
{
    return is_laid_along(operand, operand->rank - 2, operand->rank - 1);
}

Stage matrix_stage_factor(PreparedRoutine *prepared, const RoutineOperand *given)
{
    int last = given->rank - 1;
    if (is_row_major(given) || is_laid_along(given, last, last - 1))
        return stage_in_place(given);
    /* A matrix that is shared is copied once. */
    RoutineOperand used = *given;
    int64_t stride = 1;
    for (int i = last; i >= 0; i--)
        if (i >= last - 1 || given->strides[i] != 0) {
            used.strides[i] = stride;
            stride *= given->sizes[i];
        }
    return stage_as(prepared, given, used);
}

Stage matrix_stage_result(PreparedRoutine *prepared, const RoutineOperand *given)
{
    return is_row_major(given) ? stage_in_place(given) : stage_rows(prepared, given);
}

Matrix matrix_at(const Stage *stage, float *data, int64_t index)
{
    const RoutineOperand *operand = &stage->used;
    int leading = operand->rank - 2;
    bool is_column_major = !is_row_major(operand);
    int outer = leading + is_column_major, inner = leading + !is_column_major;
    data += layout_offset(operand, leading, index);
    return (Matrix){data, operand->sizes[leading], operand->sizes[leading + 1],
                    MAX(operand->strides[outer], operand->sizes[inner]), is_column_major};
}

Matrix matrix_rows(Matrix matrix, int64_t begin, int64_t end)
{
    matrix.data += begin * (matrix.is_column_major ? 1 : matrix.pitch);
    matrix.rows = end - begin;
    return matrix;
}

Matrix matrix_transposed(Matrix matrix)
{
    return (Matrix){matrix.data, matrix.columns, matrix.rows, matrix.pitch,
                    !matrix.is_column_major};
}

dnnl_status_t matrix_multiply(Matrix result, Matrix left, Matrix right, bool adds)
{
    return dnnl_sgemm(left.is_column_major ? 'T' : 'N', right.is_column_major ? 'T' : 'N',
                      result.rows, result.columns, left.columns, 1, left.data, left.pitch,
                      right.data, right.pitch, adds, result.data, result.pitch);
}

bool matrix_run_tasks(const PreparedRoutine *prepared, void *const *buffers, MatrixTask *task,
                      int64_t count, Diagnostic *diagnostic)
{
    const Addresses at = {stage_address(prepared, &prepared->result, buffers),
                          stage_read(prepared, &prepared->left, buffers),
                          stage_read(prepared, &prepared->right, buffers),
                          stage_read(prepared, &prepared->values, buffers),
                          stage_read(prepared, &prepared->bias, buffers)};
    int threads = prepared->session->thread_count;
    dnnl_status_t status = dnnl_success;
    /* With an `if` clause instead, sgemm's region would be a nested one, which starts new threads.
     */
    if (count <= (threads + 1) / 2) {
        for (int64_t i = 0; i < count && status == dnnl_success; i++)
            status = task(prepared, &at, i);
    } else {
#pragma omp parallel for schedule(guided) num_threads(threads) reduction(max : status)
        for (int64_t i = 0; i < count; i++)
            if (status == dnnl_success)
                status = task(prepared, &at, i);
    }
    return session_check(status, "multiply", diagnostic);
}
