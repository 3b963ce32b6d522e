/* The operators for which TorchScript has a symbolic gradient. */
#pragma once

#include "ir/build.h"

bool node_is_differentiable(const Graph *graph, NodeId node);
