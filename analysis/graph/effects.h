/* What a node does besides giving its results. */
#pragma once

#include "ir/build.h"

/* Whether neither the operator table nor the passes know what it does. */
bool node_is_opaque(const Graph *graph, NodeId node);
/* Whether it may do anything at all: Python code, a call, an operator from an extension. */
bool node_is_foreign(const Graph *graph, NodeId node);
/* Of the node itself, not of what its blocks hold. Nothing is moved past such a node. */
bool node_has_side_effects(const Graph *graph, NodeId node);
bool node_is_random(const Graph *graph, NodeId node);
/* The input that it changes in place, or none. A foreign node may change them all. */
ValueId node_written_input(const Graph *graph, NodeId node);
/* A bit for each input whose items it writes to, as a `_foreach` operator does. */
uint32_t node_written_lists(const Graph *graph, NodeId node);
/* Whether the aliases and writes that its schema does not declare may apply, going by its constant
 * arguments. */
bool node_may_hide_effects(const Graph *graph, NodeId node, const Overload *overload);
/* A bit for each input that it may change although its schema does not say so. */
uint32_t node_updated_inputs(const Graph *graph, NodeId node);

/* A kernel of any fuser. */
bool node_is_fusion_group(const Graph *graph, NodeId node);
/* Several matrix products in one call, as the batch-mm pass makes it. */
bool node_batches_products(const Graph *graph, NodeId node);
/* A check of types, whose last output says whether they fit. */
bool node_is_guard(const Graph *graph, NodeId node);
/* The guard that a prim::If asks, or none. */
NodeId node_guard_of_branch(const Graph *graph, NodeId branch);
/* Whether it is work on tensors that a user might hope to see fused, rather than plumbing. */
bool node_is_tensor_operator(const Graph *graph, NodeId node);
