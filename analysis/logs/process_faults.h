/* Keeps a process's breaks, skipped frames and failures, each cause once. */
#pragma once

#include "analysis/logs/process.h"

enum { BREAKS_KEPT = 2000 };

/* Gives its place plus one, or 0 if there is no room. `found` has its place and its reason, and
 * `is_new` is set if the rest is still to be filled in. A count of 0 is for a passing mention,
 * which stands only if the line is not reported again. */
int process_add_break(Process *process, GraphBreak found, bool *is_new);
void process_add_skip(Process *process, SkippedFrame skip);
void process_add_failure(Process *process, LoggedFailure failure);
/* It compiles again, so no error so far has stopped it. */
void process_goes_on(Process *process);
/* Once its plans are named. */
void process_complete_faults(Process *process);
