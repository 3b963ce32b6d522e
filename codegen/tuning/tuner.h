/* The search for faster tactics. To tune a job in memory, and then run it tuned:
 *
 *     TuningLog log = tuning_log_new(context);
 *     tuner_run(&session, &log, budget_ms, &report);    before session_open
 *     Workloads workloads = {context, &log};
 *     session.tuning = workloads_hooks(&workloads);
 */
#pragma once

#include "codegen/tuning/workloads.h"

typedef enum {
    OUTCOME_TUNED,
    OUTCOME_DEFAULT,   /* nothing that was tried is faster beyond the noise */
    OUTCOME_TOO_CHEAP, /* its share of the time is not worth a search */
    OUTCOME_KNOWN,     /* the log had its record, which still stands */
    OUTCOME_UNREACHED, /* the budget ran out first, so it has no record */
} TuningOutcome;

typedef struct {
    const char *key, *operators, *shape, *location, *scheme;
    TuningOutcome outcome;
    int site_count;
    double default_ms, ms; /* of all its launches in one run */
} TunedKernel;

typedef struct {
    VEC(TunedKernel) kernels; /* the costliest first */
    int attempts, wrong_attempts;
    int unfinished; /* kernels with more to try */
    int unreached_calls;
    bool was_disturbed; /* other programs took the cores, so some winners may have been dropped */
    double default_ms, ms; /* of one run of each call that had new kernels */
} TuningReport;

/* Tunes the kernels of each call, in a copy of a session that has a back end and is not yet open.
 * It goes on from what the log holds, and adds to it. The budget includes compiling, and may
 * be passed by one compilation and a few runs. Free the report's kernels either way. */
bool tuner_run(const Session *model, TuningLog *log, double budget_ms, TuningReport *report);
