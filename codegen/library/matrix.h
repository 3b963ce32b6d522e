/* The last two dimensions of an operand, as oneDNN's sgemm takes them. */
#pragma once

#include "codegen/library/session.h"

typedef struct {
    float *data;
    int64_t rows, columns;
    int64_t pitch; /* the stride that is not 1 */
    bool is_column_major;
} Matrix;

Stage matrix_stage_factor(PreparedRoutine *prepared, const RoutineOperand *given);
Stage matrix_stage_result(PreparedRoutine *prepared, const RoutineOperand *given);

/* The `index`th of a staged operand, counted along all of its leading dimensions. */
Matrix matrix_at(const Stage *stage, float *data, int64_t index);
Matrix matrix_rows(Matrix matrix, int64_t begin, int64_t end);
Matrix matrix_transposed(Matrix matrix);

/* Inside a parallel region it keeps to the calling thread. */
dnnl_status_t matrix_multiply(Matrix result, Matrix left, Matrix right, bool adds);

/* Of the stages. */
typedef struct {
    float *result, *left, *right, *values;
    const void *bias;
} Addresses;

typedef dnnl_status_t MatrixTask(const PreparedRoutine *prepared, const Addresses *at,
                                 int64_t index);

/* Threads take whole tasks where there are enough, or else share each product inside sgemm. */
bool matrix_run_tasks(const PreparedRoutine *prepared, void *const *buffers, MatrixTask *task,
                      int64_t count, Diagnostic *diagnostic);
