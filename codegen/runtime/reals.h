/* Tensors as plain arrays of doubles in row-major order, for the layers of networks. */
#pragma once

#include "codegen/runtime/fillers.h"

/* The product of the sizes from dimension `first` up to `end`. */
int64_t reals_count(const Tensor *tensor, int first, int end);

/* The caller frees these. The first is all zeros. */
double *reals_new(const Tensor *tensor);
double *reals_read(const Tensor *tensor);
void reals_write(const Tensor *tensor, const double *reals);

/* The last node's tensor argument of that name, or NULL. */
const Tensor *reals_argument(const Evaluator *evaluator, const char *name);
/* Its number of that name. From a list it is the one at `index`, and a lone one serves for all. */
double reals_option(const Evaluator *evaluator, const char *name, int index, double otherwise);
/* Whether the overload's name contains `part`. */
bool reals_name_has(const Overload *overload, const char *part);
/* How many dimensions a pool or a resize works on. */
int reals_spatial_rank(const Overload *overload, const Tensor *self);
