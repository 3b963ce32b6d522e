/* A run of torch.compile in a report: its findings, its timeline, and the compilations that open.
 */
#pragma once

#include "analysis/view/view_input.h"
#include "viz/report_steps.h"

/* Adds "run" to the report's data, and fills its "findings" and "histories". */
bool report_add_run(const ViewInput *viewed, const char *stage, ReportSteps *shared, cJSON *data,
                    Diagnostic *diagnostic);
