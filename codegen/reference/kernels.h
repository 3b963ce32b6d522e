/* How the interpreter computes each kind of operator. */
#pragma once

#include "analysis/eval/eval.h"
#include "ir/decomposition.h"
#include "ir/work.h"

/* Writes the elements of `result`, for the node that the evaluator has just run. Any further
 * outputs have their bytes too, and reference_output finds them. */
typedef bool ReferenceKernel(Evaluator *evaluator, const Tensor *result);

/* NULL if there is none. */
ReferenceKernel *reference_find(const Overload *overload);
/* Fails at the evaluator's node. */
bool reference_fail(const Evaluator *evaluator, const char *cause);
/* An output of the evaluator's node, or NULL if it has fewer. */
const Tensor *reference_output(const Evaluator *evaluator, int index);

#define X(name, function) ReferenceKernel function;
#include "ir/operator_references.def"
#undef X

/* Fills in the results by running the operators that `expand` builds. */
bool reference_expanded(Evaluator *evaluator, Expansion *expand);
