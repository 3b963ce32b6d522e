/* What irscope's own fuser sees in an operator. */
#pragma once

#include "ir/graph.h"
#include "ir/work.h"

/* The kind of work that it adds to a kernel. A view adds none. */
Work native_work(const Graph *graph, NodeId node);
/* Whether, in the call that was seen, its results are its input's own elements. */
bool native_is_view(const Graph *graph, NodeId node);
bool native_is_on_gpu(const Graph *graph, NodeId node); /* by its first result */
/* Of a tensor's elements, with 1 for a size that is unknown. */
double native_count(const Graph *graph, ValueId value);
double native_bytes(const Graph *graph, ValueId value);
/* Whether no more than one of its inputs is as large as its result. */
bool native_takes_one_tensor(const Graph *graph, NodeId node);
/* That of its lowering, which a reshape has even where it is a view. */
Work native_lowered_work(const Graph *graph, NodeId node);

/* Whether it reads the elements of an input many times, at scattered places, or for its size. */
bool native_rereads(const Graph *graph, NodeId node);
/* Whether the group does so with what comes from the producer; whether it broadcasts that. */
bool native_group_rereads(const Graph *graph, NodeId group, NodeId producer);
bool native_group_broadcasts(const Graph *graph, NodeId group, NodeId producer);

uint64_t native_reduced_dims(const Graph *graph, NodeId node, int rank);
/* Of a reduction: whether it takes away the first dimension, and keeps another. */
bool native_sums_batch(const Graph *graph, NodeId node);
bool native_reduce_same_rows(const Graph *graph, NodeId a, NodeId b);
/* Alone in memory that is a copy and a store, and a launch plan may spare the copy. */
bool native_replaces_part(const Graph *graph, NodeId node);
/* Of a view that is all of a result, and the only use of that: the node that makes it. Else none.
 */
NodeId native_viewed_whole(const Graph *graph, NodeId node);
