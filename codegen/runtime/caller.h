/* How the tools make a program's calls: through irscope_run, as any other program would. */
#pragma once

#include "codegen/reference/data.h"
#include "codegen/runtime/session.h"

/* The caller zeroes it, and sets the first. */
typedef struct {
    Session *session;    /* an open one */
    bool spends_weights; /* it makes one call only, and nothing else reads its weights */
    uint64_t seed;       /* of every call, until it is changed */

    double run_ms;      /* of the last irscope_run, without what it had to compile */
    TensorList outputs; /* contiguous, after caller_collect */

    bool *may_be_written; /* by input */
    /* On a GPU: the storages that a call writes to, and their twins there, by bytes and size. */
    const Call *followed;
    Map written, states;
    Arena arena;
    Heap heap;
    IrscopeOutputs given;
    Snapshots snapshots;
} Caller;

/* Each call starts from the program's own data, since the inputs that it may write are copies. On
 * a GPU those stay there, and are copied from a twin that is never written. */
bool caller_run(Caller *caller, const Call *call);
/* Makes the call until it runs as it will from then on. */
bool caller_warm(Caller *caller, const Call *call);
/* The median time of `count` more runs of a warm call. */
bool caller_time(Caller *caller, const Call *call, int64_t count, double *median_ms);
/* Fills in `outputs`, once after a run. Only then may another caller make the same call. */
bool caller_collect(Caller *caller);
void caller_free(Caller *caller);
