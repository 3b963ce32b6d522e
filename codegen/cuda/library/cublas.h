/* Batches of products through cuBLASLt, summed in Float. */
#pragma once

#include "codegen/cuda/library/session.h"
#include "codegen/cuda/matrices.h"

/* Operands of rank 3, whose matrices are laid out by rows or by columns. The factors have one
 * dtype, and the result has that or Float. With a bias or an activation it is laid out by rows, and
 * the bias is dense and of its dtype. */
typedef struct {
    RoutineOperand result, left, right;
    bool has_bias;
    Activation activation;
    bool allows_tf32;
} GemmShape;

typedef struct Gemm Gemm;

/* It lasts as long as the session. NULL on failure. */
Gemm *cublas_plan(LibrarySession *session, GemmShape shape);

typedef struct {
    char *result, *left, *right, *bias;
    bool adds; /* to what the result holds */
} GemmData;

bool cublas_multiply(LibrarySession *session, const Gemm *gemm, GemmData data);
void cublas_close(LibrarySession *session);
