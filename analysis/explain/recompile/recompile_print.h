/* A recompile report as an answer. */
#pragma once

#include <cjson/cJSON.h>

#include "analysis/explain/recompile/recompile_report.h"
#include "ir/style.h"

/* Unless `all` is asked for, it fits one screen. */
void recompile_print(const RecompileReport *report, bool all, Screen *screen);
cJSON *recompile_json(const RecompileReport *report);

/* "5 compilations become 2" */
void recompile_print_effect(const RecompileReport *report, const RecompileFix *fix, Buffer *out);
/* The word for one event, and "hit" for none. */
const char *event_name(CallEvents event);
/* Adds all but its guards to an object. */
void call_record_json(const CallRecord *record, cJSON *item);
cJSON *failed_guard_json(const FailedGuard *guard);
