/* A product is one call of cuBLASLt, on copies of the operands that it cannot take as they lie. */
#include "codegen/cuda/library/cublas.h"

/* Gives the stage as a batch of rank 3. */
static RoutineOperand stage_matrices(PreparedRoutine *prepared, int role, Dtype dtype,
                                     bool must_be_rows)
{
    const RoutineOperand *given = routine_operand(&prepared->routine, role);
    int last = given->rank - 1;
    RoutineOperand wanted = *given, joined = wanted;
    bool is_by_rows = given->sizes[last] == 1
                          ? given->sizes[last - 1] == 1 || given->strides[last - 1] > 0
                          : given->strides[last] == 1;
    if (given->dtype != dtype || !matrices_suit_cublas(given) || !matrices_join_batch(&joined) ||
        (must_be_rows && !is_by_rows))
        wanted = operand_is_shared(given) ? layout_matrices(given) : layout_dense(given, last);
    stage_as(prepared, role, wanted, dtype);
    joined = prepared->stages[role].layout;
    matrices_join_batch(&joined);
    return joined;
}

static bool multiply(const PreparedRoutine *prepared, const DeviceView *at)
{
    return cublas_multiply(prepared->session, prepared->plan,
                           (GemmData){at[OPERAND_RESULT].data, at[OPERAND_LEFT].data,
                                      at[OPERAND_RIGHT].data, at[OPERAND_BIAS].data});
}

bool product_prepare(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    GemmShape shape = {
        .has_bias = layout_is_given(&routine->bias), routine->activation, routine->allows_tf32};
    Dtype dtype = stage_dtype(routine);
    bool keeps_dtype =
        routine->result.dtype == dtype && (!shape.has_bias || routine->bias.dtype == dtype);
    Dtype summed = keeps_dtype ? dtype : DTYPE_FLOAT;
    shape.result =
        stage_matrices(prepared, OPERAND_RESULT, summed, shape.has_bias || shape.activation);
    shape.left = stage_matrices(prepared, OPERAND_LEFT, dtype, false);
    shape.right = stage_matrices(prepared, OPERAND_RIGHT, dtype, false);
    if (shape.has_bias)
        stage_as(prepared, OPERAND_BIAS, layout_dense(&routine->bias, 0), summed);
    prepared->run = multiply;
    return (prepared->plan = cublas_plan(prepared->session, shape));
}
