/* The profiling executor in a live run, whose caller follows the plans' graphs and so is the one
 * to come to their fallbacks and regions. `caller` is such a node in the graph of `plan`. */
#pragma once

#include "analysis/executor/run.h"

/* Whether entering it would neither profile nor compile. */
bool profiling_is_settled(const Run *run, int plan, NodeId caller);
/* Hands the arguments to the node's own executor, and gives that one's plan. NULL on failure. */
const Plan *profiling_enter(Run *run, int plan, NodeId caller, const Datum *arguments);
