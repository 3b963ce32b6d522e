/* Advice on a log's recompiles, in the Python of the release that wrote it. */
#pragma once

#include "analysis/logs/log.h"
#include "analysis/report/fix.h"

typedef enum {
#define X(name, since, message) ADVICE_##name,
#include "analysis/explain/recompile/advice.def"
#undef X
} Advice;

/* The releases of PyTorch 2 that may have written a log, by their minor numbers. */
typedef struct {
    int first, last;
} Releases;

Releases log_releases(const Log *log);
/* False, and nothing is added, if none of those releases has what it needs. If only some have, it
 * says from which. */
bool advice_add(Context *context, Releases releases, Advice advice, const char *python,
                FixList *fixes);
/* Advises twice the limit that was hit. */
void advice_raise_limit(Context *context, Releases releases, const LimitHit *hit, FixList *fixes);
