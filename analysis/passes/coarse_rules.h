/* What PyTorch 1.6's shape propagation can say of an operator's results: dtype, rank and device. */
#pragma once

#include "ir/build.h"

/* `known` has a coarse type for each tensor that has one, by value, and otherwise NULL. Gives the
 * type of the node's output at `index` in the same way. */
const Type *coarse_result(const Graph *graph, const Type *const *known, NodeId node, int index);
