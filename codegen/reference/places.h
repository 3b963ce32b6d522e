/* Elements by their place, which is one index for each dimension. */
#pragma once

#include "analysis/eval/eval.h"

/* In elements from the start of the storage. */
int64_t place_offset(const Tensor *tensor, const int64_t *place);
Datum place_load(const Tensor *tensor, const int64_t *place);
/* The place that is `flat` elements from the first, in row-major order. */
void place_unravel(const Tensor *tensor, int64_t flat, int64_t *place);
/* The reverse. */
int64_t place_ravel(const Tensor *tensor, const int64_t *place);
/* The size of a dimension. A tensor without dimensions counts as a vector of one. */
int64_t place_extent(const Tensor *tensor, int dim);
/* Brings any index into [0, size). */
int64_t place_wrap(int64_t index, int64_t size);
/* A shape with the places of both, if they broadcast together. Only its sizes count. */
const Tensor *place_broadcast(Arena *arena, const Tensor *a, const Tensor *b);
/* Whether `index` has the rank of `tensor`, and is no larger in any dimension but `exempt`. */
bool place_fits_inside(const Tensor *index, const Tensor *tensor, int exempt);
/* These fail at the evaluator's node unless every index is in [lowest, size). */
bool place_check_index(const Evaluator *evaluator, int64_t index, int64_t lowest, int64_t size);
bool place_check_indices(const Evaluator *evaluator, const Tensor *index, int64_t lowest,
                         int64_t size);
