/* Edits that several passes make. */
#pragma once

#include "ir/build.h"

/* Calls `visit` on each node outside subgraphs, after what its blocks hold. It may remove the
 * node that it is given, and does not meet the nodes that it adds just before or after. */
void rewrite_each(Graph *graph, BlockId block, void (*visit)(Graph *, NodeId, void *), void *state);

/* These take the index of one of the node's outputs, which must have no uses. */
void branch_remove_output(Graph *graph, NodeId branch, int index);
void loop_remove_carried(Graph *graph, NodeId loop, int index);

/* Moves the constants that a graph or subgraph holds to its top, and leaves one of each. Those for
 * which `is_pinned`, unless it is NULL, says true are left alone. */
void constants_pool(Graph *graph, BlockId top, bool (*is_pinned)(void *, ValueId), void *state);

/* The node of that kind which gives the value, or none. */
static inline NodeId value_made_by(const Graph *graph, ValueId value, OpKind kind)
{
    return node_kind(graph, value_node(graph, value)) == kind ? value_node(graph, value) : 0;
}

/* Whether all the uses of a node's results are that one user's. */
bool node_serves_only(const Graph *graph, NodeId node, NodeId user);
/* What a prim::profile has recorded: a plain Tensor if it never ran. */
const Type *profile_type(const Graph *graph, NodeId profile);

/* Python's reading of an index into `count` items. False if it is not a constant in range. */
bool value_constant_index(const Graph *graph, ValueId value, int count, int *index);
/* Of a list that is a constant or is built from its elements; else -1. */
int value_list_length(const Graph *graph, ValueId list);
/* The sizes that these tensors broadcast to. */
ValueId build_broadcast_sizes(Builder builder, const IdList *tensors);
/* Removes a node that takes apart what `construct` built, unless that is none or of another length.
 */
void unpack_forward(Graph *graph, NodeId unpack, NodeId construct);

/* Makes a plain Tensor of every tensor type that nothing vouches for. Constants, guards and groups
 * do, and so must the nodes whose results the abstract interpreter cannot work out. */
void types_erase(Graph *graph, BlockId block);

/* Removes a node, the uses of whose first outputs go to `replacements`. One that was built for the
 * node takes over the name that the user knows. */
void node_hand_over(Graph *graph, NodeId node, const ValueId *replacements, int count);
ValueId build_cast(Builder builder, ValueId tensor, Dtype dtype);
bool node_writes_tensors(const Graph *graph, NodeId node); /* itself, and not by its blocks */
/* Whether `later` is sure to find in every tensor what `earlier` does. */
bool graph_is_still_between(const Graph *graph, NodeId earlier, NodeId later);
/* Whether any node writes to a tensor, and whether any can tell how one lies in memory. */
bool graph_writes_tensors(const Graph *graph);
bool graph_observes_layout(const Graph *graph);
