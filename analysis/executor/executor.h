/* What a run asks of an executor. */
#pragma once

#include "analysis/executor/run.h"

typedef struct {
    /* Gives its own state, or NULL on failure. One that needs only the run has just `call`. */
    void *(*begin)(Run *run);
    /* Takes the run's next call, whose record is the run's last. It appends any plans and failed
     * guards to the run, and fills in the record but for its guards. While no call profiles or
     * compiles, one that was seen before is not passed on: it is taken to fare as it did. */
    bool (*call)(void *state, const Call *call, CallRecord *record);
    void (*end)(void *state);
} ExecutorFunctions;

extern const ExecutorFunctions simple_executor, legacy_executor, profiling_executor,
    dynamo_executor;

/* A new plan that the current call needs, for that call alone and from the run's own graph. */
Plan *run_add_plan(Run *run, int parent);
/* Records that the current call has compiled the plan. */
void run_count_compile(Run *run, Plan *plan);
/* Gives the plan its graph. What the passes assume goes into the run's notes. */
bool run_compile_plan(Run *run, Plan *plan);
/* Whether the run's own graph can take the arguments. What it assumes goes into the run's notes. */
bool run_check_call(Run *run, const Datum *arguments);
/* For the run's own graph. It keeps no note of what it assumes. */
Evaluator run_evaluator(const Run *run);
