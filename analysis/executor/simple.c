/* The simple executor makes one plan, which knows nothing of the calls and serves them all. */
#include "analysis/executor/executor.h"

static bool take_call(void *state, const Call *call, CallRecord *record)
{
    (void)call;
    Run *run = state;
    if (run->plans.count == 0)
        run_add_plan(run, -1)->summary = "any call, unoptimised";
    record->plan = 0;
    return true;
}

const ExecutorFunctions simple_executor = {.call = take_call};
