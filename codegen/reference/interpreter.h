/* The reference interpreter. The abstract interpreter has already given each result its dtype,
 * sizes, strides and storage, so what is left is to fill in the bytes, as plainly as possible. */
#pragma once

#include "analysis/eval/eval.h"
#include "codegen/reference/heap.h"

/* Names the operators that it cannot run, if there are any. One inside a branch is left to fail
 * when it is reached. */
bool interpreter_check(const Graph *graph, Diagnostic *diagnostic);

/* Fills in the results of the node that has just been evaluated. */
bool interpreter_fill(Evaluator *evaluator, Heap *heap, NodeId node);
/* Whether its results lie within their storages. */
bool interpreter_check_bounds(const Evaluator *evaluator, NodeId node);
/* Takes over a node whose decomposition decides the sizes of its results. */
HookResult interpreter_run_unsized(Evaluator *evaluator, Heap *heap, NodeId node);
