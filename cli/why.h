/* What irwhy answers, each from an input that has been opened. A NULL question is the overview. */
#pragma once

#include "analysis/explain/fusion/kernels.h"
#include "analysis/report/report.h"
#include "cli/input.h"

Status why_graph(Command *command, const Topic *question, Input *input);
Status why_log(Command *command, const Topic *question, Operand *operand);
/* `earlier_path` is that of a run to compare the keys with, or NULL. */
Status why_cache(Command *command, const char *earlier_path, Operand *operand);
Status why_schedule(Command *command, Input *input);
Status why_estimates(Command *command, Input *input); /* of a prepared input */
Status why_saved_in_log(Command *command, Operand *operand);
Status why_try(Command *command, const Topic *question); /* of -- COMMAND */

/* A log, and its findings. It must stay where it is. */
typedef struct {
    Log log;
    KernelReport kernels;
    Report report;
} LogStudy;

/* The study is zeroed, but for any more that is wanted of its log. It must be freed even on
 * failure. */
bool why_study_log(LogStudy *study, Command *command, const Topic *question, Operand *operand);
void log_study_free(LogStudy *study);

/* For those. */
Report why_begin(Command *command, const Topic *question);
/* Answers as the options ask, unless the answer has been given, and writes --patch. */
bool why_answer(Command *command, Report *report);
void why_print(Command *command, Report *report);
bool why_write_patch(Command *command, const char *text);
/* The verdict of --max-recompiles, --max-breaks and --no-eager, with a note on each that fails. */
Status why_check_log(Command *command, const Log *log);
Status why_fusion(Command *command, Input *input, Report *report);
Status why_saved(Command *command, Input *input, Report *report);
/* Adds a line to the answer, if the prepared graph is part of a training step. */
void why_remark_on_saved(Command *command, const Input *input, Report *report);
Status why_kernels(Command *command, Input *input, Report *report); /* of a prepared input */
/* For those two. A narrow question is that of --value or --between. Its answer goes into `json`, or
 * if that is NULL onto the screen. */
typedef bool NarrowAsker(Command *command, void *analysis, Screen *screen, Reason *reason);
bool why_is_narrow(const Options *options);
bool why_ask_narrowly(Command *command, NarrowAsker *ask, void *analysis, cJSON *json,
                      Reason *reason);
/* Why an answer that finds no fault does not show that the user's program fuses; or NULL. */
const char *why_doubt_input(const Command *command, const Input *input, bool is_observed);
Status why_require_fused(Command *command, bool all_fused, const char *doubt);
/* Adds the recompiles that a prepared graph's calls make, or that its log shows. */
bool why_add_recompiles(Command *command, Input *input, Report *report);
