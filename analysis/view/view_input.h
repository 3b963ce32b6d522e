/* What irstep and irviz show: a run, simulated or read from a log, and any of its compilations. */
#pragma once

#include "analysis/view/history.h"

typedef struct {
    const char *name; /* of the file */
    Job job;          /* that the options ask for; for a log, of its chosen graph, if it has one */
    Log *log;         /* or NULL */
    int plan;         /* of a JIT log, that the options ask for; else -1 */
    StageProviders providers;
    /* If it is a whole run of torch.compile; else NULL. Its entries then stand for the plans. */
    const Timeline *timeline;
    int entry; /* that the options ask for, or -1 */
} ViewInput;

/* Replays the calls under `settings`, or gives the log's own run, which has plans but no calls.
 * `own` must be freed even on failure, which gives NULL. */
const Run *view_input_run(const ViewInput *viewed, const Settings *settings, Run *own,
                          Diagnostic *diagnostic);
/* Of one of the run's plans; or with no run, of what the options ask for, under `settings`. */
bool view_input_history(const ViewInput *viewed, const Settings *settings, const Run *run, int plan,
                        PassHistory *history, Diagnostic *diagnostic);
