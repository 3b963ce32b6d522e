/* A log's recompiles as findings. */
#pragma once

#include "analysis/explain/recompile/log_report.h"

/* Adds a section like `model` for each function that recompiled in one process. False if none
 * did. */
bool recompiles_add(const Log *log, Section model, Report *report);
