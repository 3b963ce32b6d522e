/* The rules that every graph keeps, whether it was read or made by a pass. */
#pragma once

#include "ir/graph.h"

/* What the passes rely on, and an edited dump can break: that an If, a Loop, a guard or a group
 * has the blocks and values that it must. The error points at the node. */
bool graph_verify_shape(const Graph *graph, Diagnostic *diagnostic);

/* That, and what only a bug of ours can break: links, order keys, use lists, definitions before
 * their uses, closed subgraphs, and unique names. */
bool graph_verify(const Graph *graph, Diagnostic *diagnostic);
