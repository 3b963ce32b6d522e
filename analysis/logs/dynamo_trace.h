/* What a TORCH_TRACE file says of Dynamo's compilations. */
#pragma once

#include "analysis/logs/process.h"

typedef struct {
    Processes processes;
    Map tensors; /* of the compilation under way, by describer and id */
    Map sources; /* of its inputs so far */
    const Process *describer;
    const char *described; /* the process and the id of that compilation */
} DynamoTrace;

/* Their state starts with a DynamoTrace. */
extern const TraceHandler dynamo_trace_handlers[];

void dynamo_trace_finish(DynamoTrace *trace);
