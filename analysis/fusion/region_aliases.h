/* Autograd takes each result of a region for a new tensor, so none may be a view of an input or of
 * another result. */
#pragma once

#include "ir/graph.h"

/* Moves the operators that give such results to just after the region, with all that depends on
 * them. The region must not be sealed yet. */
void region_expel_aliases(Graph *graph, NodeId region);
