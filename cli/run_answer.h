/* What irrun found, as text or as JSON. */
#pragma once

#include "cli/command.h"
#include "codegen/runtime/blame.h"
#include "codegen/runtime/costs.h"
#include "codegen/tuning/workloads.h"

typedef struct {
    const Session *session;
    const TensorList *outputs;
    const Workloads *workloads; /* if it ran tuned */
    double median_ms;
    int64_t timed_runs; /* warm ones; with none, `median_ms` is the time of the last call */
    CostList costs;
    StringList failures;
    int wrong_call; /* the first that failed the check, counting from 1; or 0 */
    Culprit pass, kernel;
} RunAnswer;

void run_answer_text(const RunAnswer *answer, const Options *options, Screen *screen);
void run_answer_json(const RunAnswer *answer, const Options *options, Buffer *out);
void run_answer_show_outputs(const TensorList *outputs, const Options *options, Screen *screen);
bool run_answer_write_outputs(Command *command, const TensorList *outputs); /* to --out */
