/* The records of a TORCH_TRACE file: a line of JSON, then a payload on lines that start with a tab.
 */
#pragma once

#include <cjson/cJSON.h>

#include "analysis/logs/process.h"

typedef struct {
    Processes *processes;
    bool in_record;
    const struct RecordKind *kind; /* of the open record; NULL if it does not matter */
    cJSON *record;
    int writer;
    int64_t line;
    Buffer payload;
    Map files;   /* by writer and number */
    Map tensors; /* of the compilation under way, by describer and id */
    Map sources; /* of its inputs so far */
    const Process *describer;
    const char *described; /* the process and the id of that compilation */
} TraceReader;

/* False if the line is no part of a trace. */
bool trace_line(TraceReader *trace, const LogLine *line);
void trace_finish(TraceReader *trace);

/* Of a record's JSON: the id of its compilation, or NULL; and a number in it, or -1. */
const char *trace_record_id(Context *context, const cJSON *json);
int trace_int(const cJSON *object, const char *key);
