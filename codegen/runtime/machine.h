/* The compiled code that runs share, and launches of it: on the CPU through a back end, or on a GPU
 * through an offload. The rest of a run need not know which. */
#pragma once

#include "codegen/modules/backend.h"
#include "codegen/runtime/team.h"
#include "codegen/runtime/timing.h"

typedef struct Offload Offload;

/* The caller zeroes it, and opens it or sets the first two. Weights are packed and uploaded by
 * their addresses, so it must not outlive any that it has run on, and then be used again. */
typedef struct {
    const Backend *backend;
    const Library *library; /* or NULL */
    Offload *offload;       /* in place of the back end */

    int kernel_count;  /* that were compiled */
    double compile_ms; /* all that was done once, before the runs proper */

    Team team;
    BackendSession *session;
    LibrarySession *library_session;
    Map executables; /* by code */
    Buffer code;
} Machine;

/* A kernel with all that it needs to run. */
typedef struct {
    Kernel kernel;
    const Executable *executable; /* NULL if it has only routines */
    PreparedRoutine **routines;   /* by nest */
    KernelArguments arguments;
    int32_t *gpu_fault; /* once it is bound to a GPU's memory: where its nests report */

    /* For its runner to set. */
    const Graph *graph;    /* that its nodes are in */
    const Tensor *written; /* in place, or NULL */
    int workload;          /* as its coach numbers them, or -1 */
} Launch;

/* `backend` is llvm or cuda. On a GPU that `replays`, a tape becomes a CUDA graph. */
bool machine_open(Machine *machine, const char *backend, bool replays, Diagnostic *diagnostic);
bool machine_load_library(Machine *machine, Diagnostic *diagnostic);
/* Takes over the kernel, and compiles it unless one with the same code has been. The launch must
 * be freed either way. */
bool machine_prepare(Machine *machine, Kernel *kernel, Launch *launch, Diagnostic *diagnostic);
/* Frees the routines and their packed weights. No launch that has been prepared may run again. */
void machine_drop_routines(Machine *machine);
void machine_free(Machine *machine);

/* Looks up the addresses of its buffers, whose storages must have their bytes. */
void launch_bind(Launch *launch);
/* Fails at the node that is to blame, unless the number that its nests reported is 0. */
bool launch_check_fault(const Launch *launch, int32_t number, Diagnostic *diagnostic);

/* Readies the bound launches of a tape, which may then run until any other launch does. */
bool machine_load_tape(Machine *machine, Launch *launches, int count, const Storage *workspace,
                       Diagnostic *diagnostic);
/* Runs bound launches in turn, and waits for them. */
bool machine_run(Machine *machine, Launch *launches, int count, Diagnostic *diagnostic);
/* Must come before the host reads a storage that a tape has written. */
bool machine_fetch(Machine *machine, const Storage *storage, Diagnostic *diagnostic);

/* As clock_ms, but that launches on a GPU count for as long as its events say. */
double machine_clock_ms(const Machine *machine);
