/* What irdump answers from a log itself, with nothing compiled. */
#pragma once

#include "cli/input.h"

bool dump_log_list_graphs(Command *command, Operand *operand);
/* The steps of the input's plan, and the log's other plans. */
void dump_log_list_steps(Command *command, const Input *input);
/* The chosen graph in the log's own words, without the prefixes. */
void dump_log_extract(Command *command, const Input *input);
bool dump_log_write_steps(Command *command, const Input *input);
