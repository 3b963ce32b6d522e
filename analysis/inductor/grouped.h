/* How a graph shows that its groups are Inductor's kernels, as in the stages after post-grad. */
#pragma once

#include "ir/graph.h"

/* The attribute of such a group, which names it: by its number among the launches, or before the
 * last round by its scheduler nodes. */
#define KERNEL_ATTRIBUTE "kernel"
/* That of the operators for work which the post-grad graph has no node for. */
#define STEP_NAMESPACE "kernel::"

/* False, with a diagnostic, for the dump of such a stage, which is only for reading. */
bool inductor_check_ungrouped(const Graph *graph, Diagnostic *diagnostic);
