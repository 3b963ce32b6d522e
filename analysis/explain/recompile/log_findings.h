/* What a log says about recompiles and graph breaks, as findings. */
#pragma once

#include "analysis/explain/recompile/log_report.h"

/* Those of every process. Both questions have one answer in JSON. */
void log_findings(Log *log, Report *report);

/* log_json.c: gives the object for a process's findings. `own` is the log itself, or one of its
 * others. */
cJSON *log_add_facts(const Log *log, const Log *own, cJSON *answer);
