/* Building groups, for any fuser.
 *
 * A node that joins a group keeps its id, and a value that is seen outside keeps its id and name,
 * so remarks and alias analysis stay valid. Until a group is sealed, its nodes use the constants
 * outside it directly: one that is dissolved again then leaves no trace. */
#pragma once

#include "ir/build.h"

/* A new group in the node's place, holding it alone. */
NodeId group_around(Graph *graph, NodeId node, OpKind kind);
/* Takes in the node just before the group. If that is a group of the same kind, its nodes. */
void group_absorb(Graph *graph, NodeId group, NodeId node);
/* Moves a node out, to just after the group. No other node inside may use its results. The
 * group keeps all its inputs. */
void group_release(Graph *graph, NodeId group, NodeId node);
/* Gives the group copies of its constants, after which it sees nothing outside itself. */
void group_seal(Graph *graph, NodeId group);
/* Puts its nodes back in its place. */
void group_dissolve(Graph *graph, NodeId group);

/* Its subgraph as a graph of its own, with no tensor types. The parameters past `input_count` are
 * left out, and must have no uses. */
Graph *group_as_graph(const Graph *graph, NodeId group, int input_count);

/* The output must have no uses. */
void group_remove_output(Graph *graph, NodeId group, int index);

/* Whether the node counts towards a group's size: constants and lists only come along. */
bool node_does_work(const Graph *graph, NodeId node);
int group_size(const Graph *graph, NodeId group);
/* The node that really computes a value, inside its group if it has one. */
NodeId value_maker(const Graph *graph, ValueId value);
/* The first node inside `user` to use the value, or `user` itself if it is no group. */
NodeId value_user_within(const Graph *graph, ValueId value, NodeId user);
