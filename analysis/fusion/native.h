/* What irscope's own fuser sees in an operator, for those who describe its groups. */
#pragma once

#include "ir/graph.h"
#include "ir/work.h"

/* The kind of work that it adds to a kernel. A view adds none. */
Work native_work(const Graph *graph, NodeId node);
/* Whether, in the call that was seen, its results are its input's own elements. */
bool native_is_view(const Graph *graph, NodeId node);
/* Of a tensor's elements, with 1 for a size that is unknown. */
double native_count(const Graph *graph, ValueId value);
