/* A prediction as a graph, so that whatever prints, draws or compares groups serves Inductor too.
 *
 * Each generated kernel is a fusion group. A node that several kernels compute stands in each: the
 * first keeps its id, and the others name it as their origin. Work that the post-grad graph has no
 * node for is a kernel::partial (the first half of a split reduction) or a kernel::copy. */
#pragma once

#include "analysis/inductor/grouped.h"
#include "ir/style.h"

typedef struct Prediction Prediction;

enum { LAST_ROUND = -1 };

typedef struct {
    const Prediction *prediction;
    Graph *graph;
    /* By node, and zero where there is none. */
    IdList operation_of; /* of a group or a call: one more than its first operation */
    IdList buffer_of;    /* of a post-grad node: one more than the buffer that holds its result */
    IdList next_copy;    /* chains the copies of a post-grad node */
    /* By kernel of the finished schedule: its number among the launches. Empty for a round. */
    IdList launches;
} KernelGraph;

/* With the groups as they stand after a round of the scheduler. In round 0 each is one operation.
 */
void kernel_graph_build(KernelGraph *kernels, const Prediction *prediction, int round);
void kernel_graph_free(KernelGraph *kernels);

/* kernel_reasons.c. Each takes nodes of the kernels' own graph, and refusals need the last round.
 */

/* Which kernels compute a node, why it is stored, and what keeps its kernel from its neighbours. */
void kernel_graph_print_reason(const KernelGraph *kernels, NodeId node, Screen *screen);
/* These give a clause, or NULL. */
const char *kernel_graph_fallback(const KernelGraph *kernels, NodeId call);
const char *kernel_graph_refusal(const KernelGraph *kernels, NodeId group, NodeId other);
/* Whether it is work that an earlier kernel has done too. */
bool kernel_graph_repeats(const KernelGraph *kernels, NodeId node);
