/* What the files that word a log's causes share. */
#pragma once

#include "analysis/explain/recompile/log_report.h"

typedef struct {
    const Log *log;
    Context *context;
    const LogCause *cause;
    Finding *finding;
    const FailedGuard *first;
    const char *name; /* of the first guard's input */
    Buffer text;
} Teller;

static inline void advise(Teller *teller, const char *message, const char *python)
{
    vec_push(&teller->finding->fixes, (Fix){message, python});
}

static inline bool has(const char *text, const char *part)
{
    return text && strstr(text, part);
}

/* " (0, 1, ... 7)", of the guards on the same thing as `model`. */
void tell_values(Teller *teller, const FailedGuard *model);
void tell_size(Teller *teller);
/* A guard on sizes that had become symbols. */
void tell_shape(Teller *teller);
