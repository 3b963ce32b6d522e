/* Operators on lists, said item by item.
 *
 * A row's `each` is a decomposition in which a list's name stands for one of its items, or for None
 * if the list is empty. A tensor named `scalars` is such a list too. It gives a new value for each
 * of the first few arguments: a list gathers those, and a lone tensor hands its own on to the next
 * item. They are the results, or else they are written to the arguments that the schema marks. */
#pragma once

#include "ir/decomposition.h"

/* It gives none if the length of a list is not settled, or two differ. In place, the values that it
 * gives are the arguments themselves. */
Expansion decomposition_of_items;

/* The node that builds a list which nothing changes afterwards; or none. */
NodeId value_fixed_list(const Graph *graph, ValueId list);
