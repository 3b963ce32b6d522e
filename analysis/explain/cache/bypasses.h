/* Why a graph is compiled again at every start: it passed a cache by, or was not stored in it. */
#pragma once

#include "analysis/logs/log.h"
#include "analysis/report/fix.h"

/* Texts are the context's, or static. */
typedef struct {
    const char *key;    /* "custom-pass" */
    const char *clause; /* to follow "because"; interned, and the same for both caches */
    Fix fix;
} Bypass;

/* From the reason that a lookup has, which may be one that is not known. */
Bypass bypass_explain(const Log *log, const char *reason);

static inline bool log_is_known_older(const Log *log, int minor)
{
    return log_minor_release(log) >= 0 && log_minor_release(log) < minor;
}
