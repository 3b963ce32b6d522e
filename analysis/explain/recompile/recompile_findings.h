/* A simulated run's recompiles as findings, with its calls as their listing. */
#pragma once

#include "analysis/explain/recompile/recompile_report.h"

void recompile_findings(const RecompileReport *recompiles, Report *report);

/* The word for one event, and "hit" for none. */
const char *event_name(CallEvents event);

/* recompile_json.c */
void run_add_facts(const Run *run, cJSON *answer);
/* Adds all but its guards to an object. */
void call_record_json(const CallRecord *record, cJSON *item);
cJSON *failed_guard_json(const FailedGuard *guard);
