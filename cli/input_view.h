/* Reading a graph or a log for the tools that show a whole run. */
#pragma once

#include "analysis/view/view_input.h"
#include "cli/input.h"

/* The input must be freed even on failure, and outlive the subject. A log with no graph in it gives
 * a subject whose job has no input. */
bool input_read_for_view(Input *input, Command *command, const char *path, ViewInput *viewed);
