/* Why a group's guard failed, in terms of the user's own arguments. */
#pragma once

#include "analysis/eval/guard.h"
#include "analysis/executor/run.h"

/* `arguments` has, for each input of the evaluator's graph, the argument of the run's call that it
 * is, or -1. The call is the run's last. */
FailedGuard group_failure(const Run *run, int plan, const IdList *arguments,
                          const Evaluator *evaluator, NodeId guard, Mismatch mismatch);
/* Fills in the kind and the two values, and gives the Python for what was compared. */
const char *guard_compare_types(Context *context, Mismatch mismatch, const TensorType *wanted,
                                const TensorType *found, FailedGuard *failure);
/* The argument of the run's call that a value is, or -1. */
int value_argument(const Graph *graph, const IdList *arguments, ValueId value);
/* The symbols of a compiled graph's dynamic guards. */
void plan_list_symbols(const Run *run, Plan *plan, const IdList *arguments, const Graph *graph);
