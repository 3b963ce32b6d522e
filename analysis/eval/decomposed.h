/* Running an operator as its decomposition, which gives its shapes and its reference results. */
#pragma once

#include "analysis/eval/eval.h"
#include "ir/decomposition.h"

typedef struct {
    Graph *graph;
    Evaluator evaluator;
    Diagnostic diagnostic; /* only its message counts */
    Datum results[RESULT_LIMIT];
} DecomposedRun;

/* For the operator that `outer` has at hand. Its hooks see none of the steps, and `hooks.after`
 * sees them all. The run must be freed whether or not it succeeds. */
bool decomposed_run(DecomposedRun *run, const Evaluator *outer, Expansion *expand, EvalHooks hooks);
void decomposed_free(DecomposedRun *run);

/* The first result of an overload's rule on all its arguments, where there is no node to run.
 * Unknown if the rule refuses. It is not for the rules that ask their node for its types. */
Datum eval_without_node(Evaluator *evaluator, const Overload *overload, const Datum *arguments);
