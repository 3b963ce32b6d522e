/* How the interpreter computes each kind of operator. */
#pragma once

#include "analysis/eval/eval.h"

/* Writes the elements of `result`, for the node that the evaluator has just run. */
typedef bool Filler(Evaluator *evaluator, const Tensor *result);

/* NULL if there is none. */
Filler *filler_find(const Overload *overload);
/* Fails at the evaluator's node. */
bool filler_fail(const Evaluator *evaluator, const char *cause);
