/* A session: the compiler behind a model of the public header.
 *
 * It gets the calls that the model has no launch plan for. The pipeline's executor picks a graph
 * for each, and the runner makes that a plan if it can, and else runs it. All share one machine. */
#pragma once

#include "analysis/executor/run.h"
#include "codegen/launch/model.h"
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
    bool only_prepares;            /* so only the weights need data */
    const char *cpu, *modules;     /* as in IrscopeOptions */
    const CudaModule *absent_cuda; /* in place of the module, where it only makes plans */

    /* The caller may read these. */
    IrscopeModel model;
    Run run; /* with a back end: the plan of each of the program's calls, and what it compiled */
    Runner runner;

    Graph *pruned; /* the job's input, if dead nodes had to be taken out of it */
    const Datum *constants;
    Call call;       /* the last that it got, with `self` and the constants */
    Map variants;    /* by signature */
    VEC(Arena) kept; /* of the calls that the executor has compiled for */
} Session;

/* Refuses a graph that cannot run, gives data to the program's calls, and loads the back end.
 * The session must stay where it is, and be freed whether or not this succeeds. */
bool session_open(Session *session);
/* Takes the graph's weights from among a datum for each of its inputs, which must last. Calls leave
 * them out. If their types differ from the last ones', all work on those is done again. */
void session_set_constants(Session *session, const Datum *arguments);
/* Makes the model's arguments the session's call, unless they do not fit the graph's inputs. */
bool session_bind(Session *session);
/* The model then takes that call as ModelOwner says. */
bool session_take_call(Session *session, IrscopeOutputs *outputs);
/* Each call will schedule its kernels anew. */
void session_forget_plans(Session *session);
/* The outermost plan of the last call, or NULL if it ran the job's input as it is. */
const Plan *session_plan(const Session *session);
void session_free(Session *session);

/* Whether a call gives that input of the graph. */
bool session_takes_input(const Session *session, int index);
bool session_has_state(const Session *session, int index);

static inline Session *session_of(IrscopeModel *model)
{
    return (Session *)((char *)model - offsetof(Session, model));
}
