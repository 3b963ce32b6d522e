/* What torch._dynamo.explain prints: its summary, the list of 2.0, or the repr of its reasons. */
#pragma once

#include "analysis/logs/process.h"

/* Where a part of that starts in the line; or NULL. */
const char *explain_starting(Slice line);
void explain_read(Process *process, Slice text);
