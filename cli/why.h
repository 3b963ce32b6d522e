/* What irwhy answers, each from an input that has been opened. A NULL question is the overview. */
#pragma once

#include "analysis/report/report.h"
#include "cli/input.h"

Status why_graph(Command *command, const Topic *question, Input *input);
Status why_log(Command *command, const Topic *question, Operand *operand);
Status why_schedule(Command *command, Input *input);

/* For those. */
Report why_begin(Command *command, const Topic *question);
/* Answers as the options ask, unless the answer has been given, and writes --patch. */
bool why_answer(Command *command, Report *report);
Status why_fusion(Command *command, Input *input, Report *report);
/* Adds the recompiles that a prepared graph's calls make, or that its log shows. */
bool why_add_recompiles(Command *command, Input *input, Report *report);
