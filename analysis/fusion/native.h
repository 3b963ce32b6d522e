/* What irscope's own fuser sees in an operator, for those who describe its groups. */
#pragma once

#include "ir/graph.h"
#include "ir/work.h"

/* The kind of work that it adds to a kernel. A view adds none. */
Work native_work(const Graph *graph, NodeId node);
