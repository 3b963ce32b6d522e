/* Tensors as plain arrays of doubles in row-major order, for the layers of networks. */
#pragma once

#include "codegen/reference/kernels.h"

/* The product of the sizes from dimension `first` up to `end`. */
int64_t reals_count(const Tensor *tensor, int first, int end);

/* The caller frees these. The first is all zeros. */
double *reals_new(const Tensor *tensor);
double *reals_read(const Tensor *tensor);
void reals_write(const Tensor *tensor, const double *reals);

typedef struct {
    const double *at;
    int64_t rows, columns, row_step, column_step;
} Matrix;

static inline Matrix matrix_of(const double *at, int64_t rows, int64_t columns)
{
    return (Matrix){at, rows, columns, columns, 1};
}

static inline Matrix matrix_transposed(Matrix matrix)
{
    return (Matrix){matrix.at, matrix.columns, matrix.rows, matrix.column_step, matrix.row_step};
}

/* Adds their product to `out`, which is in row-major order. */
void reals_multiply(double *out, Matrix a, Matrix b);

/* The weight of a pixel at that distance in cubic interpolation. `a` is its slope at 1. */
double reals_cubic(double distance, double a);

/* The last node's tensor argument of that name, or NULL. */
const Tensor *reals_argument(const Evaluator *evaluator, const char *name);
/* Its number of that name. From a list it is the one at `index`, and a lone one serves for all. */
double reals_option(const Evaluator *evaluator, const char *name, int index, double otherwise);
