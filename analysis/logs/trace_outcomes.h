/* What a trace's records say of how each compilation ended. Their state starts with a DynamoTrace.
 */
#pragma once

#include "analysis/logs/trace.h"

void outcome_read_break(void *state, const TraceRecord *record);
void outcome_read_error(void *state, const TraceRecord *record);
void outcome_read_metrics(void *state, const TraceRecord *record);
void outcome_read_backward(void *state, const TraceRecord *record);
