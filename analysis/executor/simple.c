/* The simple executor makes one plan, which knows nothing of the calls and serves them all. */
#include "analysis/executor/executor.h"

static void *begin(Run *run, Diagnostic *diagnostic)
{
    (void)diagnostic;
    return run;
}

static bool take_call(void *state, const Call *call, CallRecord *record)
{
    (void)call;
    Run *run = state;
    if (run->plans.count == 0)
        run_add_plan(run, -1)->summary = "any call, unoptimised";
    record->plan = 0;
    return true;
}

static void end(void *state)
{
    (void)state;
}

const ExecutorFunctions simple_executor = {begin, take_call, end};
