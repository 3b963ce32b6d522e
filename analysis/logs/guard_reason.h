/* Dynamo's words for a failed guard, taken apart. */
#pragma once

#include "analysis/executor/run.h"
#include "analysis/logs/python_text.h"

/* The text is one cache entry's reason without its id, and then any lines of its user stack. Of
 * several reasons joined by "; ", the first counts. The guard's `plan` is left at -1. */
FailedGuard guard_reason_read(Context *context, Slice text);

/* What the files that read a reason share. */

typedef struct {
    Context *context;
    FailedGuard guard;
    Slice condition; /* the reason up to its comment */
    Slice remarks;   /* the rest of the line */
} Reading;

static inline const char *reading_keep(const Reading *reading, Slice text)
{
    return python_keep_source(reading->context, text);
}

static inline const char *text_or(const char *text, const char *otherwise)
{
    return text ? text : otherwise;
}

/* The message is the input, between those two texts. */
void reading_say(Reading *reading, const char *before, const char *after);
/* Words the message from the parts. What was compared is the input, between those two texts. */
void reading_describe_change(Reading *reading, const char *before, const char *after);
/* False if the reason has none of the fixed forms. */
bool reading_take_form(Reading *reading);
/* False if the reason is no condition on sizes, or on numbers that became symbols. */
bool reading_take_condition(Reading *reading);
