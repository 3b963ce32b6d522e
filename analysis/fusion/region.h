/* Differentiable regions: the prim::DifferentiableGraph nodes that an executor makes when a tensor
 * needs a gradient. Autograd sees a region as one operator. Its subgraph, the forward graph, runs
 * without gradients, so it can be fused; what stays outside the regions cannot. */
#pragma once

#include "analysis/compile/compilation.h"

static inline bool node_is_region(const Graph *graph, NodeId node)
{
    return node_kind(graph, node) == PRIM_DIFFERENTIABLE_GRAPH && node_subgraph(graph, node);
}

/* Appends the regions in the order of the text. */
void regions_list(const Graph *graph, IdList *regions);

/* Whether the graph is compiled for autograd, so that no fuser may run on it. The answer is the
 * same while it has its profile nodes, and after. */
bool compilation_needs_gradient(const Compilation *compilation);

/* Gathers the differentiable operators into regions of at least `min_size`. Profile nodes go with
 * them, and where there are any, a region must hold one for each tensor that it takes. */
void regions_build(Compilation *compilation, int min_size);

/* Runs the steps since `differentiate` on each forward graph, where it stands. That gives the
 * groups of the region's own executor, with nodes that keep their ids. */
bool regions_fuse(Compilation *compilation);
