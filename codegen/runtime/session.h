/* A session: a program under a pipeline and a back end, which takes calls and runs them.
 *
 * The pipeline's executor picks the plan for each call, and all plans share one machine. */
#pragma once

#include "analysis/executor/run.h"
#include "codegen/runtime/runner.h"

typedef struct {
    /* The caller zeroes it all, and sets these. */
    Job job;
    const char *backend; /* llvm, cuda, or NULL to interpret the job's input as it is */
    InputData *data;     /* it must outlast the program's calls, and sessions may share it */
    StringList *notes;
    Diagnostic *diagnostic;
    Progress progress;
    TuningHooks tuning;
    bool avoids_cuda_graphs;

    /* The caller may read these. */
    Run run; /* with a back end: each call's plan, and what it compiled */
    Machine machine;
    Runner runner;
    double run_ms;      /* of the last run, without what it had to compile */
    TensorList outputs; /* after session_collect, until the next run */

    Graph *pruned; /* the job's input, if dead nodes had to be taken out of it */
} Session;

/* Refuses a graph that cannot run, gives data to the program's calls, and loads the back end.
 * The session must stay where it is, and be freed whether or not this succeeds. */
bool session_open(Session *session);
/* Makes one of the program's calls, and compiles what that takes. */
bool session_run(Session *session, const Call *call);
/* Makes the call until it runs as it will from then on. */
bool session_warm(Session *session, const Call *call);
/* The median time of `count` more runs of a warm call. */
bool session_time(Session *session, const Call *call, int64_t count, double *median_ms);
/* The outermost plan of the last call, or NULL if it ran the job's input as it is. */
const Plan *session_plan(const Session *session);
/* Fills in `outputs`, once after a run. */
bool session_collect(Session *session);
void session_free(Session *session);

/* All that was done only once: passes, loading the back end, kernels and tapes. */
static inline double session_compile_ms(const Session *session)
{
    return session->machine.compile_ms;
}
