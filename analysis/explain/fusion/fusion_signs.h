/* What a graph's text gives away about how it was made, where that changes how to read a report. */
#pragma once

#include "ir/graph.h"

typedef enum { PLAN_UNLIKELY, PLAN_LIKELY, PLAN_CERTAIN } PlanSign;

/* Whether a graph with no groups is one that an executor has already optimised. */
PlanSign graph_plan_sign(const Graph *graph);
/* Whether it asks its modules at run time if they are training, as a frozen one does not. */
bool graph_reads_training(const Graph *graph);
