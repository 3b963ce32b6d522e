/* Dynamo's words for a failed guard, taken apart. */
#pragma once

#include "analysis/executor/run.h"
#include "analysis/logs/python_text.h"

/* The text is one cache entry's reason without its id, and then any lines of its user stack. Of
 * several reasons joined by "; ", the first counts. The guard's `plan` is left at -1. */
FailedGuard guard_reason_read(Context *context, Slice text);
