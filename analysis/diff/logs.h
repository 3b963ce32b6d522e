/* What changed between two runs of torch.compile: first what it costs, then what may have caused
 * it.
 *
 * Ids, node numbers, lines, paths and times differ from run to run as a matter of course. So things
 * are matched by the user's function and source text, and by what they compute. */
#pragma once

#include "analysis/diff/pairing.h"
#include "analysis/explain/cache/misses.h"
#include "analysis/logs/inductor.h"
#include "analysis/report/report.h"

/* In the order in which they are told. */
typedef enum { LAYER_EFFECT, LAYER_CODE, LAYER_SETUP, LAYER_KERNELS, LAYERS } ChangeLayer;

/* Texts are the context's. */
typedef struct {
    char sign;        /* + only in the second log, - only in the first, ~ in both */
    const char *kind; /* a finding's topic; or "code", "setting", "version", "kernel", "graph" */
    const char *function; /* or NULL */
    const char *message;
    const char *location, *code;     /* or NULL */
    const char *setting, *from, *to; /* or NULL */
    Cost cost;

    /* log_diff_add's own. */
    ChangeLayer layer;
    int order;
} LogChange;

typedef struct {
    Context *context;
    const Log *logs[2];
    Report *reports[2]; /* the overview of each */
    VEC(LogChange) changes;
    StringList remarks; /* on what differs but is no change, or could not be compared */
} LogDiff;

/* Beside what the overview reads. */
#define LOG_DIFF_PARTS (LOG_CACHE_KEYS | LOG_SETUP | LOG_GRAPHS | LOG_ARTIFACTS | LOG_FIRST_GRAPHS)

/* The first three members are set. It must be freed even on failure. */
bool log_diff(LogDiff *diff, Diagnostic *diagnostic);
/* In its place, for one graph of a log and the prediction of it, in either order. The logs are only
 * for their names. */
void log_diff_prediction(LogDiff *diff, const InductorGraph *const graphs[2]);
void log_diff_free(LogDiff *diff);
void log_diff_print(const LogDiff *diff, bool all, Screen *screen);
cJSON *log_diff_json(const LogDiff *diff);

/* Says which operators differ where a cache's key has another graph. */
void log_diff_key_graphs(Context *context, MissCauses *causes);

/* The parts of log_diff. Each returns whether the logs had anything of its kind to compare. */
bool log_diff_findings(LogDiff *diff);
bool log_diff_caches(LogDiff *diff);
bool log_diff_code(LogDiff *diff);
bool log_diff_setup(LogDiff *diff);
bool log_diff_kernels(LogDiff *diff);

void log_diff_add(LogDiff *diff, ChangeLayer layer, LogChange change);
/* Whether both logs show all of Inductor's kernels. */
bool log_diff_has_kernels(const LogDiff *diff);
