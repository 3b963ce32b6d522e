/* Where a trace says that the time of compiling went. */
#pragma once

#include "analysis/logs/log.h"
#include "analysis/report/user_source.h"

/* They do not overlap. */
typedef enum {
    PHASE_TRACING, /* Dynamo, with its guards */
    PHASE_BACKEND, /* where Inductor did not run: another backend, or a hit in AOTAutograd's cache
                    */
    PHASE_AUTOGRAD,
    PHASE_LOWERING, /* Inductor's passes, up to its scheduler */
    PHASE_KERNELS,  /* scheduling, generating and building them */
    PHASE_AUTOTUNING,
    PHASE_CUDA_GRAPHS,
    PHASE_UNKNOWN, /* the record does not divide its time */
    PHASE_COUNT
} CompilePhase;

/* A graph of Dynamo's, most of whose operators come from lines that were traced many times. */
typedef struct {
    const char *id;
    int operators, repeated; /* all of them, and those from such lines */
    UserLine line;           /* the one that gave the most */
    int turns;               /* the times that most of those lines were traced */
    const char *layers; /* if the turns are those of a list of modules, its path: .model.layers */
    bool is_cut;        /* only the start of it was counted */
} UnrolledGraph;

typedef struct LogTiming {
    /* Of the process that took the longest. */
    const char *process; /* its name, or NULL if it is the only one */
    int process_count;
    int compilations, recompilations;
    double seconds, again; /* in all, and in recompilations */
    double phases[PHASE_COUNT];

    VEC(UnrolledGraph) unrolled; /* the lowest rank's */
} LogTiming;

void log_timing_free(LogTiming *timing);
/* Of the text of a graph. False if its lines do not repeat enough to matter. */
bool graph_find_unrolling(Context *context, Slice text, UnrolledGraph *found);
