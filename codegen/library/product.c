/* Products through oneDNN's sgemm, which takes either order and any pitch in place, or through its
 * matmul, which also takes BFloat16s. */
#include <string.h>

#include "codegen/library/groups.h"
#include "codegen/library/primitive.h"

/* The last two dimensions of an operand. */
typedef struct {
    float *data;
    int64_t rows, columns;
    int64_t pitch; /* the stride that is not 1 */
    bool is_column_major;
} Matrix;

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

static StagedOperand stage_factor(PreparedRoutine *prepared, const RoutineOperand *given)
{
    int last = given->rank - 1;
    return is_row_major(given) || is_laid_along(given, last, last - 1)
               ? stage_floats(prepared, given)
               : stage_as(prepared, given, layout_matrices(given));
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

static bool prepare(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    RoutineOperand left = routine->left, result = routine->result;
    if (!operand_is_shared(&routine->right) || !join_rows(&left) || !join_rows(&result)) {
        left = routine->left;
        result = routine->result;
    }
    prepared->left = stage_factor(prepared, &left);
    prepared->right = stage_factor(prepared, &routine->right);
    prepared->bias = stage_rows(prepared, &routine->bias);
    prepared->result =
        is_row_major(&result) ? stage_floats(prepared, &result) : stage_rows(prepared, &result);
    return true;
}

/* The `index`th of a staged operand, counted along all of its leading dimensions. */
static Matrix matrix_at(const StagedOperand *stage, float *data, int64_t index)
{
    const RoutineOperand *operand = &stage->used;
    int leading = operand->rank - 2;
    bool is_column_major = !is_row_major(operand);
    int outer = leading + is_column_major, inner = leading + !is_column_major;
    data += layout_offset(operand, leading, index);
    return (Matrix){data, operand->sizes[leading], operand->sizes[leading + 1],
                    MAX(operand->strides[outer], operand->sizes[inner]), is_column_major};
}

/* Inside a parallel region it keeps to the calling thread. */
static dnnl_status_t multiply_matrices(Matrix result, Matrix left, Matrix right, bool adds)
{
    return dnnl_sgemm(left.is_column_major ? 'T' : 'N', right.is_column_major ? 'T' : 'N',
                      result.rows, result.columns, left.columns, 1, left.data, left.pitch,
                      right.data, right.pitch, adds, result.data, result.pitch);
}

static dnnl_status_t multiply(const PreparedRoutine *prepared, const Operands *at, int64_t index)
{
    Matrix result = matrix_at(&prepared->result, at->result, index);
    Matrix left = matrix_at(&prepared->left, at->left, index);
    Matrix right = matrix_at(&prepared->right, at->right, index);
    for (int64_t i = 0; at->bias && i < result.rows; i++)
        memcpy(result.data + i * result.pitch, at->bias, sizeof(float) * result.columns);
    return multiply_matrices(result, left, right, at->bias);
}

/* Threads take whole products where there are enough, or else share each one inside sgemm. */
static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    const RoutineOperand *result = &prepared->result.used;
    int64_t count = 1;
    for (int i = 0; i < result->rank - 2; i++)
        count *= result->sizes[i];
    int threads = session_count_threads(prepared->session);
    dnnl_status_t status = dnnl_success;
    /* An `if` clause would make sgemm's region a nested one, which starts new threads. */
    int64_t terms = operand_count(result) * prepared->left.used.sizes[result->rank - 1];
    if (threads == 1 || count <= (threads + 1) / 2 || terms < PARALLEL_TERMS) {
        for (int64_t i = 0; i < count && status == dnnl_success; i++)
            status = multiply(prepared, at, i);
    } else {
#pragma omp parallel for schedule(guided) num_threads(threads) reduction(max : status)
        for (int64_t i = 0; i < count; i++)
            if (status == dnnl_success)
                status = multiply(prepared, at, i);
    }
    return onednn_check(prepared->session, status, "multiply");
}

const Algorithm onednn_product = {prepare, run};

static bool prepare_matrices(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    const RoutineOperand *right = &routine->right;
    prepared->left = onednn_stage(prepared, &routine->left, layout_dense(&routine->left, 1));
    prepared->right = onednn_stage(prepared, right, layout_dense(right, right->strides[0] != 1));
    prepared->bias = stage_rows(prepared, &routine->bias);
    prepared->result = onednn_stage(prepared, &routine->result, layout_dense(&routine->result, 1));
    return primitive_product(prepared, NEW_PLAN(prepared, Primitive));
}

static bool run_matrices(const PreparedRoutine *prepared, const Operands *at)
{
    float *addresses[ROLE_COUNT] = {[ROLE_SOURCE] = at->left,
                                    [ROLE_WEIGHT] = at->right,
                                    [ROLE_BIAS] = (float *)at->bias,
                                    [ROLE_RESULT] = at->result};
    return primitive_run(prepared->session, prepared->plan, addresses);
}

const Algorithm onednn_matrix_product = {prepare_matrices, run_matrices, .fixes_threads = true};

static bool prepare_groups(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    prepared->left = stage_factor(prepared, &routine->left);
    prepared->right = stage_factor(prepared, &routine->right);
    prepared->values = stage_in_place(&routine->values);
    prepared->result = stage_rows(prepared, &routine->result);
    return true;
}

/* The threads share it inside sgemm. */
static bool multiply_group(const PreparedRoutine *prepared, const Group *group)
{
    Matrix result = matrix_at(&prepared->result, group->at.result, 0);
    Matrix left = matrix_at(&prepared->left, group->at.left, 0);
    result.rows = group->rows;
    left.columns = group->terms;
    return onednn_check(
        prepared->session,
        multiply_matrices(result, left, matrix_at(&prepared->right, group->at.right, 0), false),
        "multiply");
}

static bool run_groups(const PreparedRoutine *prepared, const Operands *at)
{
    return groups_run(prepared, at, multiply_group);
}

const Algorithm onednn_grouped_product = {prepare_groups, run_groups};
