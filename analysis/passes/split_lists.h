#pragma once

#include "ir/graph.h"

/* What the pass does, for a graph that another pipeline has compiled and that is about to run. */
void split_lists(Graph *graph);
