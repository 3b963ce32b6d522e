/* What Dynamo writes of a graph break and of a frame that it skips, in every release's words. */
#pragma once

#include "analysis/logs/process.h"

/* Adds the break that `words` describe: an exception's message, or a reason alone. A count of 0 is
 * for a passing mention. Gives its place plus one, or 0. */
int break_read(Process *process, const char *id, Slice words, Stack stack, int count);
/* Whether those are the words of the recompile limit, which Dynamo raises as a break. */
bool break_is_limit(Slice words);

/* Whole messages: "Graph break in user code at", "Skipping frame because", "skipping: NAME". */
void break_read_message(Process *process, const char *id, Slice text, bool is_mention);
void break_read_loop_skip(Process *process, const char *id, Slice text);
void break_read_untraced(Process *process, Slice text);
SkipReason break_skip_reason(Slice words);

/* With no channel on, a call into C is told of by a Python warning, which names no line. This gives
 * the words of the first in the text, or none. */
Slice break_warning_in(Slice text);
void break_keep_warning(Process *process, Slice words);
/* At the end of the log: adds the breaks that only such a warning told of. */
void break_add_warned(Process *process);
