/* Views that several rules make. */
#pragma once

#include "analysis/eval/rule_call.h"

/* The same view again, to be changed. */
Tensor *view_copy(Arena *arena, const Tensor *base);
/* Without the dimensions whose bits are set. */
Tensor *view_without(Arena *arena, const Tensor *base, uint64_t dims);
Tensor *view_unsqueeze(Arena *arena, const Tensor *base, int dim);
/* NULL where the strides allow no view of those sizes. */
Tensor *view_reshape(RuleCall *call, const Tensor *base, const Shape *shape);
