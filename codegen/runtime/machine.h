/* The compiled code that runs share, and launches of it. */
#pragma once

#include "codegen/backend.h"

/* The caller zeroes it, and sets the first two. Weights are packed by their addresses, so it must
 * not outlive any that it has run on, and then be used again. */
typedef struct {
    const Backend *backend;
    const Library *library; /* or NULL */

    int kernel_count;  /* that were compiled */
    double compile_ms; /* all that was done once, before the runs proper */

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

    /* For its runner to set. */
    const Graph *graph;    /* that its nodes are in */
    const Tensor *written; /* in place, or NULL */
    int workload;          /* as its coach numbers them, or -1 */
} Launch;

/* Takes over the kernel, and compiles it unless one with the same code has been. The launch must
 * be freed either way. */
bool machine_prepare(Machine *machine, Kernel *kernel, Launch *launch, Diagnostic *diagnostic);
/* Frees the routines and their packed weights. No launch that has been prepared may run again. */
void machine_drop_routines(Machine *machine);
void machine_free(Machine *machine);

/* Looks up the addresses of its buffers, whose storages must have their bytes. */
void launch_bind(Launch *launch);
bool launch_run(const Machine *machine, Launch *launch, const Graph *graph, Diagnostic *diagnostic);

double clock_ms(void);
