/* Running a graph on data: the abstract interpreter, with hooks that do the real work.
 *
 * It follows control flow and checks guards. With no machine, the reference interpreter fills in
 * each result. With one, each batch of operators becomes a kernel. A call is then first followed
 * without its data, which puts the launches on a tape. Only if its path hangs on data, or
 * something has to be interpreted, is each kernel launched as the run comes to it. */
#pragma once

#include "codegen/batch.h"
#include "codegen/runtime/supply.h"
#include "codegen/runtime/tape.h"

typedef VEC(const Tensor *) TensorList;

/* What the launches for one node have taken. */
typedef struct {
    double ms;
    int64_t count;
    int kernel; /* its number, or -1 if a library or the interpreter does all of it */
} NodeCost;

typedef struct {
    /* The caller zeroes it all, and sets these. */
    const Graph *graph;
    const Map *tensors; /* by attribute path or constant name; or NULL */
    Machine *machine;   /* NULL to interpret everything */
    Supply *supply;     /* for the weights and constants that `tensors` lacks */
    bool leaves_sizes_open;
    bool is_profiled;

    /* What the runs so far took. */
    StringList interpreted; /* with a machine: each kind of operator, and why */
    VEC(NodeCost) costs;    /* by node, if it is profiled */

    Evaluator evaluator;
    SizeScope sizes;
    Collector collector;
    Heap heap, output_heap;
    bool sets_attributes;

    Tape tape;
    const Datum *last_call;
    enum { TAPE_UNUSABLE, TAPE_RECORDING, TAPE_READY } tape_state; /* for the last call */
    IdList variants; /* by node: how many kernels have been compiled for it */

    Arena frozen_arena;
    Map frozen; /* the outputs of the nodes that run only once */
    VEC(char *) frozen_bytes;
} Runner;

/* Tensors among the arguments have read-only bytes, and writes to them go to a copy. A call with
 * the same array of arguments as the last is taken to be the same call. */
bool runner_run(Runner *runner, const Datum *arguments, Diagnostic *diagnostic);
/* The last run's results as contiguous tensors, which last until the next run. Tuples, lists and
 * the values of dicts are flattened, a number has no dimensions, and None is left out.
 * This ends the run: what it wrote to its arguments and weights is undone. */
bool runner_outputs(Runner *runner, TensorList *outputs, Diagnostic *diagnostic);
void runner_free(Runner *runner);

/* dispatch.c: runs a batch, or puts it on the tape. */
bool runner_dispatch(Runner *runner, const Batch *batch);
bool runner_launch(Runner *runner, Launch *launch);
