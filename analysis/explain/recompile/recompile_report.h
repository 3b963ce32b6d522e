/* Why a run compiled more than once: its failed guards, gathered into root causes. */
#pragma once

#include "analysis/executor/trait.h"
#include "analysis/report/report.h"

typedef enum {
    OUTLOOK_UNKNOWN,
    OUTLOOK_BOUNDED, /* there are only so many values, as of a dtype */
    OUTLOOK_SETTLES, /* warm-up: new values come to run what is compiled already */
    OUTLOOK_GROWS,   /* each new value compiles again */
    OUTLOOK_LIMITED, /* new values run unoptimised, since the limit has been or will be reached */
} Outlook;

typedef struct {
    const FailedGuard *guard; /* the first to fail for it */
    int first_call;
    VEC(Trait) traits; /* the one to blame, then those that always change with it; may be empty */
    uint64_t history;  /* a hash of the values that they take */
    Cost cost;
    const char *headline;
    Outlook outlook;
    int compiles_to_come; /* before it settles */
} RecompileCause;

typedef struct {
    const Run *run;
    VEC(RecompileCause) causes; /* the costliest first */
    FixList fixes;              /* the best first */
    int limited_calls, first_limited_call;
} RecompileReport;

void recompile_report(RecompileReport *report, const Run *run);
void recompile_report_free(RecompileReport *report);
/* Its last step: the outlook of the first causes, and the fixes that lessen the compilations. */
void recompile_try_all(RecompileReport *report);
