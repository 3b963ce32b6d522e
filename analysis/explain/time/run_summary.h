/* What the overview of a logged run opens with: where the time went, and how much is compiled. */
#pragma once

#include "analysis/logs/log.h"
#include "analysis/report/report.h"

/* Fills in the report's summary, if the log shows every compilation. */
void run_summarise(const Log *log, Report *report);
/* First compilations that are slow because a Python loop was unrolled. */
void unrolled_findings(const Log *log, Report *report);
