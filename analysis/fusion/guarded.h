/* A group behind a guard: a prim::If, with the group in block0 and a fallback in block1. */
#pragma once

#include "analysis/graph/effects.h"

/* The guard that a group stands behind, or none. */
NodeId group_guard(const Graph *graph, NodeId group);
/* The group in a guard's branch, or none. */
NodeId branch_group(const Graph *graph, NodeId branch);

/* Moves the group into a new branch on `condition`, and gives the branch. Its block1 is empty. */
NodeId group_move_into_branch(Graph *graph, NodeId group, ValueId condition);
/* Fills block1 with a call of the fallback: the group's own operators, with an executor of their
 * own. As in PyTorch, the function's body is not part of the graph. */
void branch_add_fallback(Graph *graph, NodeId branch, const IdList *arguments);
/* All of that, for a guard that gives back its tensors retyped. With no tensors there is none. */
void group_guard_by_types(Graph *graph, NodeId group, OpKind guard_kind);

/* Takes away the guard, the branch and the fallback, and leaves block0's nodes in their place. */
void group_unguard(Graph *graph, NodeId group);
