/* What changed between two torch.compile logs. Frames and nodes are numbered afresh in each run,
 * so frames are matched by function, and scheduler nodes by what they compute. */
#pragma once

#include <cjson/cJSON.h>

#include "analysis/logs/log.h"
#include "ir/style.h"

/* Texts are the context's. */
typedef struct {
    char sign;            /* + only in the second log, - only in the first, ~ in both */
    const char *kind;     /* "kernel", "graph", "compilations", "guard", "graph-break", "limit" */
    const char *function; /* or NULL */
    const char *message;
    const char *location, *code; /* or NULL */
} LogChange;

typedef struct {
    const Log *logs[2];
    VEC(LogChange) changes;
    StringList remarks; /* what could not be compared */
} LogDiff;

/* Both were read with LOG_COMPILATIONS and LOG_KERNELS. It must be freed even on failure. */
bool log_diff(LogDiff *diff, const Log *before, const Log *after, Diagnostic *diagnostic);
void log_diff_free(LogDiff *diff);
void log_diff_print(const LogDiff *diff, bool all, Screen *screen);
cJSON *log_diff_json(const LogDiff *diff);

/* The two halves of log_diff. Each returns whether the logs had anything of its kind to compare. */
bool log_diff_frames(LogDiff *diff);
bool log_diff_kernels(LogDiff *diff);
