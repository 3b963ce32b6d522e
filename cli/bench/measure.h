/* From a case to its results, through processes that each do one trial. */
#pragma once

#include "cli/bench/result.h"
#include "cli/bench/trial.h"
#include "cli/progress.h"

typedef struct {
    Command *command;
    Setup setup;
    CaseList cases;
    int cases_done;
    Progress progress;
    ResultList results;
    StringList
        passed_over; /* the cases that are not of the kind asked for: inference or training */
} Bench;

/* Adds a result for each mode, unless the case is passed over. Whatever goes wrong is the result's
 * status. */
void measure_case(Bench *bench, const Case *subject);

typedef struct {
    double median;
    double noise; /* the standard error of its logarithm; zero with one sample */
} Estimate;

/* Sorts the samples. They may be ratios, so the middle of an even count is geometric. */
Estimate estimate(double *samples, int count);
