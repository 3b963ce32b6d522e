/* The questions that irwhy answers, each from an input that has been read. */
#pragma once

#include "cli/input.h"

Status why_fusion(Command *command, Input *input);
Status why_fusion_of_log(Command *command, Operand *operand);
Status why_recompile(Command *command, Input *input);
Status why_recompile_log(Command *command, Operand *operand);
Status why_schedule(Command *command, Input *input);
Status why_breaks(Command *command, Operand *operand);
