/* What the overview says of a job's ranks together. */
#pragma once

#include "analysis/logs/log.h"
#include "analysis/report/report.h"

/* Once each process has its findings: those that several share become one, and ranks that differ
 * become a finding. */
void ranks_add(const Log *log, Report *report);
