/* What one process does with a case. The process then ends, so nothing here is freed. */
#pragma once

#include "analysis/graph/training.h"
#include "cli/bench/cases.h"
#include "cli/bench/setup.h"
#include "cli/input.h"
#include "cli/library_caller.h"
#include "codegen/export/export.h"
#include "codegen/tuning/tuner.h"

/* What goes back to the parent. */
typedef struct {
    bool failed;        /* to run at all */
    bool is_other_kind; /* it failed as a training step under --inference, or the reverse */
    bool is_wrong;
    bool used_expected, used_interpreter; /* as references */
    double ms, compile_ms, cold_start_ms, peak_mb;
    int kernels;
    char detail[512];
} TrialOutcome;

typedef struct {
    Command *command;
    const Setup *setup;
    const Case *subject;
    const Contender *contender;
    const char *tuning_log; /* the path of the candidate's, or NULL */
    const char *library;    /* likewise, if it is compiled ahead of time */
    double build_ms;        /* which that took */
} Trial;

/* A case that is ready to run. */
typedef struct {
    Input input;
    Training training;
    bool is_other_kind;
    InputData data;
    Heap heap;
    Session session;
    Caller caller;
    TuningLog log;
    Workloads workloads;
    const Call *last_call; /* whose outputs a reference holds */
    double read_ms;

    /* Ahead of time: in the process that builds, and in the others. */
    Export export;
    LibraryCaller library;
    Snapshots dense; /* the inputs of its call */
} Loaded;

/* Reads the case, makes up the data that it lacks, and converts it as the setup says unless `dtype`
 * is unknown. */
bool trial_load(const Trial *trial, Dtype dtype, Loaded *loaded);
bool trial_open(const Trial *trial, const Contender *contender, Loaded *loaded);
/* Makes one of its calls. The last is repeated until it runs as it will from then on. */
bool trial_call(Loaded *loaded, const Call *call);
/* The same, and gives its outputs; or NULL. */
const TensorList *trial_outputs(Loaded *loaded, const Call *call);
/* Ends an outcome with the error, or else with what its figures should be read with. */
void trial_conclude(const Trial *trial, const Loaded *loaded, bool done, TrialOutcome *outcome);

void trial_tune(const Trial *trial, TrialOutcome *outcome);
void trial_build(const Trial *trial, TrialOutcome *outcome);
void trial_time(const Trial *trial, TrialOutcome *outcome);
void trial_check(const Trial *trial, TrialOutcome *outcome);
