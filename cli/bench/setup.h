/* What irbench's options ask to be measured, and against what. */
#pragma once

#include "analysis/compile/pipeline.h"
#include "cli/bench/peers.h"
#include "cli/command.h"

/* One way to run a case. */
typedef struct {
    Pipeline pipeline;
    const char *backend; /* as in a Session */
} Contender;

typedef struct {
    Contender candidate, baseline;
    enum { BASELINE_NONE, BASELINE_RUN, BASELINE_PEERS } baseline_kind;
    PeerTimings peers;
    const char *peer;
    Dtype dtype;    /* unknown, to leave each case its own */
    bool autocasts; /* only some operators take that dtype */
    bool checks_accuracy, takes_times;
    int rounds;
    double limit_ms;                              /* of each process */
    double tuning_ms;                             /* of each case */
    const char *config, *baseline_name, *machine; /* as the CSV has them */
} Setup;

/* Its `peers` must be freed even on failure. */
bool setup_read(Setup *setup, Command *command);
