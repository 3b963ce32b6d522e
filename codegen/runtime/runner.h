/* Running a graph on data: the abstract interpreter, with hooks that do the real work.
 *
 * It follows control flow and checks guards. With no machine, the reference interpreter fills in
 * each result. With one, each group of operators becomes a kernel. Recording follows a call without
 * its data, and puts the launches in a plan. Only if its path hangs on data, or something has to be
 * interpreted, is each kernel launched as the run comes to it. */
#pragma once

#include "analysis/executor/run.h"
#include "codegen/launch/machine.h"
#include "codegen/loops/kernel_ops.h"
#include "codegen/runtime/input_data.h"
#include "codegen/runtime/planner.h"

typedef VEC(const Tensor *) TensorList;

/* A node that is dispatched: a group, or an operator on its own. */
typedef struct {
    const Graph *graph;
    NodeId node;
    int variants;        /* how many kernels have been compiled for it */
    const Datum *frozen; /* its outputs, if it runs only once and has done so */

    /* What it has taken in the runs that were profiled. */
    double ms;
    int64_t count;
    int kernel; /* its number, or -1 if a library or the interpreter does all of it */
    bool is_interpreted;
} Site;

/* Hears of long work as it goes on: `what` is a plural, such as "kernels compiled". */
typedef struct {
    void *state;
    void (*report)(void *state, const char *what, int64_t count); /* or NULL */
} Progress;

static inline void progress_report(Progress progress, const char *what, int64_t count)
{
    if (progress.report)
        progress.report(progress.state, what, count);
}

/* A kernel on its way to the machine. */
typedef struct {
    Kernel kernel;
    const Graph *graph;    /* that its nodes are in */
    const Tensor *written; /* in place, or NULL */
    int workload;          /* as the tuning hooks number them, or -1 */
    Launch launch;
} Dispatch;

/* Looks on at a run, which then changes nothing in the executor. */
typedef struct {
    void *state;
    /* Sees each node once its results have their data, if there is no machine. */
    void (*after_node)(void *state, const Evaluator *evaluator, NodeId node);
    /* Sees each launch, and must bind it and make it. */
    bool (*launch)(void *state, const KernelOps *ops, Dispatch *dispatch);
} CheckHooks;

/* Has the last word on the tactics of each kernel, but for those that run only once. */
typedef struct {
    void *state;
    /* Sees a kernel before it is compiled, and gives the number of its workload, or -1. */
    int (*schedule)(void *state, const KernelOps *ops, Kernel *kernel); /* or NULL */
    /* While tactics are on trial, it makes each launch that has a workload. Else NULL. */
    bool (*launch)(void *state, const Dispatch *dispatch, Launch *launch, Diagnostic *diagnostic);
} TuningHooks;

typedef struct {
    /* The caller zeroes it all, and sets these. Any but the machine may change between runs. */
    const Graph *graph; /* it must outlast the runner */
    const Map *tensors; /* by attribute path or constant name; or NULL */
    Machine *machine;   /* NULL to interpret everything */
    InputData *data;    /* for the weights and constants that `tensors` lacks */
    Run *run;           /* if the graph is that of a plan of a live profiling executor; or NULL */
    int plan;
    bool leaves_sizes_open, opens_batch_only;
    bool plans_other_sizes, is_deterministic;
    const Program *program; /* whose conditions on sizes such a plan must keep */
    const Tensor *seed;     /* of the call; runner_plan sets it */
    bool no_grad;
    bool is_profiled;
    Progress progress;
    const CheckHooks *check; /* or NULL */
    TuningHooks tuning;

    /* What the runs so far took. */
    StringList interpreted; /* with a machine: each kind of operator, and why */
    VEC(Site) sites;

    Map site_numbers; /* one more than a site's place, by its graph and node */
    Evaluator evaluator;
    Draws draws;
    SizeScope sizes;
    const Datum *traced; /* the arguments, with their symbols */
    Collector collector;
    Heap heap;
    bool sets_attributes;

    bool is_recording;
    bool met_unsettled; /* a recording was given up at a fallback that is still being profiled */
    bool lacks_memory;  /* or for that */
    Planner planner;
    VEC(Dispatch *) recorded; /* the origins of the last plan's launches, until the next run */
    Map literals;             /* the small tensors that recordings made, by their bytes */

    Arena frozen_arena;
    VEC(char *) frozen_bytes;
} Runner;

/* Writes to read-only bytes go to a copy, until the next run or a reset of the heap. */
bool runner_run(Runner *runner, const Datum *arguments, Diagnostic *diagnostic);
/* The last run's results, which last as long. Tuples, lists and the values of dicts are flattened,
 * a number has no dimensions, and None is left out. */
bool runner_outputs(Runner *runner, TensorList *outputs, Diagnostic *diagnostic);
/* Both of those, for a call whose own tensors are `given`. The plan gains the outputs. */
bool runner_plan(Runner *runner, const Datum *arguments, const Arguments *given, LaunchPlan *plan,
                 Diagnostic *diagnostic);
/* The same, but the plan gains the launches too, and only frozen work is done. */
bool runner_record(Runner *runner, const Datum *arguments, const Arguments *given, LaunchPlan *plan,
                   Diagnostic *diagnostic);
/* After that has failed: the calls that go the same way, as far as it went. */
void runner_explain_failure(Runner *runner, const Arguments *given, Sizing *sizing);
/* Puts the known elements of a new tensor in its bytes. */
void runner_store_numbers(Runner *runner, const Tensor *tensor);
void runner_free(Runner *runner);

/* hooks.c */
EvalHooks runner_hooks(Runner *runner);
/* What the call's data decides must be a kernel's work, or a plan would have it built in. */
void runner_hide_elements(Datum datum);

/* dispatch.c: runs a kernel's operators, or puts them in the plan. */
bool runner_dispatch(Runner *runner, const KernelOps *ops);
/* Fails a recording, at a node that no plan can hold. */
bool runner_give_up(Runner *runner, NodeId node, const char *cause);
/* Gives bytes to what a launch makes, for one that is in no plan. */
bool runner_bind(Runner *runner, const KernelOps *ops, const Dispatch *dispatch);
bool runner_launch(Runner *runner, Dispatch *dispatch);
/* A machine's `watch`, for profiling and tuning. The plan must be the last that was recorded. */
bool runner_watch(void *state, Launch *launch, Diagnostic *diagnostic);
/* Fills in a member's results, whatever node the run is at. */
bool runner_interpret(Runner *runner, const Member *member);
/* It lasts until another site is asked for. */
Site *runner_site(Runner *runner, const Graph *graph, NodeId node);

/* fallback.c: runs the node as its own executor says, if it has one. */
HookResult runner_delegate(Runner *runner, NodeId node);
Size *sizes_without_symbols(Arena *arena, const Size *sizes, int count);
