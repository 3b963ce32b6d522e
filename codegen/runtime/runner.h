/* Running a graph on data: the abstract interpreter, with hooks that do the real work.
 *
 * It follows control flow and checks guards. Each fused group that it comes to is compiled for
 * the shapes at hand, once, and every other node goes to the reference interpreter. */
#pragma once

#include "analysis/eval/eval.h"
#include "codegen/backend.h"
#include "codegen/runtime/supply.h"

typedef VEC(const Tensor *) TensorList;

typedef struct {
    /* The caller zeroes it all, and sets these. */
    const Graph *graph;
    const Map *tensors;     /* by attribute path or constant name; or NULL */
    const Backend *backend; /* NULL to interpret everything */
    Supply *supply;         /* for the weights and constants that `tensors` lacks */

    /* What the runs so far took. */
    int kernel_count;
    double compile_ms;
    StringList interpreted; /* with a back end: each kind of operator, and each group and why */

    Evaluator evaluator;
    Heap heap, output_heap;
    BackendSession *session;
    Map plans; /* by kernel_signature */
    VEC(struct Plan *) owned_plans;
    Buffer signature;
    VEC(Datum) inputs;
    VEC(void *) addresses;
    NodeId interpreted_group; /* the last one that had no kernel */
    bool sets_attributes;
} Runner;

/* Tensors among the arguments have read-only bytes, and writes to them go to a copy. */
bool runner_run(Runner *runner, const Datum *arguments, Diagnostic *diagnostic);
/* The last run's results as contiguous tensors, which last until the next run. Tuples, lists and
 * the values of dicts are flattened, a number has no dimensions, and None is left out.
 * This ends the run: what it wrote to its arguments and weights is undone. */
bool runner_outputs(Runner *runner, TensorList *outputs, Diagnostic *diagnostic);
void runner_free(Runner *runner);

double runner_now_ms(void);
