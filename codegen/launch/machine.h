/* What plans run on: the CPU's threads, or a GPU through an offload. The rest of a run need not
 * know which. It also keeps the code that runtime/prepare.c compiles for them. */
#pragma once

#include "codegen/launch/launch_plan.h"
#include "codegen/launch/team.h"
#include "codegen/launch/timing.h"
#include "codegen/launch/workspace.h"

typedef struct Offload Offload;

/* A GPU's function that has been written, and not yet compiled. */
typedef struct {
    const char *name;
    NestCode *code;
} AwaitedCode;

/* The caller zeroes it, and opens it or sets the first two. Constants are packed and uploaded by
 * their addresses, so it must not outlive any that it has run on, and then be used again. */
typedef struct {
    const Backend *backend;
    const Library *library; /* or NULL */
    Offload *offload;       /* in place of the back end */
    const char *cpu;        /* to compile for, or NULL for this one */

    /* Of a GPU. The first is set before it is opened, and the others may change between runs. */
    int device;
    bool only_plans;     /* it is absent, so nothing can run */
    bool borrows_stream; /* runs go on `stream`, and wait only if the host needs something back */
    void *stream;        /* a CUstream, where NULL is the default one */

    /* Unless it is NULL, it makes each launch of a run, with machine_launch. */
    bool (*watch)(void *watcher, Launch *launch, Diagnostic *diagnostic);
    void *watcher;

    IrscopeStatistics statistics;

    Team team;
    Workspace workspace; /* which all plans share */
    BackendSession *session;
    LibrarySession *library_session;
    int routine_threads;         /* that its routines are planned for */
    Map compiled;                /* by code */
    VEC(const NestCode *) codes; /* of each kernel, by its number */
    Buffer code;
    VEC(AwaitedCode) awaited;
    Buffer gpu_source; /* of those */
} Machine;

/* `backend` is llvm or cuda. On a GPU that `replays`, a plan becomes a CUDA graph. */
bool machine_open(Machine *machine, const char *backend, const char *modules, bool replays,
                  Diagnostic *diagnostic);
/* Starts the CPU's back end, if that has not been done. */
bool machine_open_backend(Machine *machine, Diagnostic *diagnostic);
/* That the calling thread may now use on the CPU. */
int machine_count_threads(Machine *machine);
/* Whether those are more than its routines can use, which should then be dropped. */
bool machine_has_outgrown_routines(Machine *machine);
PreparedRoutine *machine_prepare_routine(Machine *machine, const Routine *routine,
                                         Diagnostic *diagnostic);
/* Frees the routines and their packed weights. No launch that has been prepared may run again. */
void machine_drop_routines(Machine *machine);
void machine_free(Machine *machine);

/* Finds the routines and the memory that a plan needs of the machine, which a run would else do. */
bool machine_reserve(Machine *machine, LaunchPlan *plan, Diagnostic *diagnostic);
/* Runs a plan whose slots have their bytes, but for those in the workspace, and waits for it unless
 * the machine borrows a stream. */
bool machine_run(Machine *machine, LaunchPlan *plan, Diagnostic *diagnostic);
/* Makes some of the launches of the plan that is running. */
bool machine_launch(Machine *machine, Launch *launches, int count, Diagnostic *diagnostic);
bool machine_watch_launches(Machine *machine, LaunchPlan *plan, Diagnostic *diagnostic);

/* Fails at the node that is to blame, unless the number that its nests reported is 0. */
bool launch_check_fault(const Launch *launch, int32_t number, Diagnostic *diagnostic);

/* As clock_ms, but that launches on a GPU count for as long as its events say. */
static inline double machine_clock_ms(const Machine *machine)
{
    return clock_ms() - machine->statistics.copy_ms;
}
