/* What the readers of one guard's reason share. */
#pragma once

#include "analysis/logs/guard_reason.h"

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

/* Words the message from the parts, with `subject` for what was compared. */
void reading_describe_change(Reading *reading, const char *subject);
const char *reading_input(const Reading *reading);
/* False if the reason is no condition on sizes, or on numbers that became symbols. */
bool reading_take_condition(Reading *reading);
