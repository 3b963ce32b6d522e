/* The records of a TORCH_TRACE file: a line of JSON, then a payload on lines that start with a tab.
 * Each is put together once, and only if a reader has asked for its kind. */
#pragma once

#include <cjson/cJSON.h>

#include "analysis/logs/python_text.h"
#include "analysis/logs/writers.h"

/* What it points to lasts only while it is being handled, but for its id. */
typedef struct {
    const struct TraceReader *trace;
    Context *context;
    const char *kind;  /* the envelope's first key; for an artifact, its name */
    const cJSON *body; /* what that key holds */
    const char *id;    /* of its compilation, "3/1", interned; or NULL */
    int attempt;
    int writer; /* among the log's, with its rank */
    int64_t line;
    double time;   /* as a LogLine's */
    Slice payload; /* terminated */
    bool is_cut;   /* the payload was too long to keep whole */
} TraceRecord;

/* A reader's table of these ends with an empty row. */
typedef struct {
    const char *kind;
    void (*read)(void *state, const TraceRecord *record);
    unsigned parts; /* LogParts, of which one must be wanted; 0 for any */
} TraceHandler;

typedef struct {
    const TraceHandler *handler;
    void *state;
} TraceSubscriber;

typedef struct TraceReader {
    Context *context;
    Writers *writers;
    VEC(TraceSubscriber) subscribers;
    bool is_mixed; /* a payload's line came from another process than its record */

    bool in_record;
    TraceRecord record;
    cJSON *envelope; /* NULL if nobody asked for it */
    int writer;      /* as its line's prefix had it */
    int resets;
    IdList first_frames; /* by writer: how often it has begun compilation 0/0 */
    Buffer payload;
    Map files; /* by writer and number */
} TraceReader;

/* Fills in the line's `is_trace` and `resets`. */
void trace_take_line(TraceReader *trace, LogLine *line);
/* Hands over the last record of a file. */
void trace_flush(TraceReader *trace);
void trace_free(TraceReader *trace);

/* The file of one frame of a record's stack, which the trace gives as a number; or NULL. */
const char *trace_frame_file(const TraceRecord *record, const cJSON *frame);
/* Whether that file is unknown because the start of the trace is missing. */
bool trace_lacks_file(const TraceRecord *record, const cJSON *frame);
const char *trace_frame_location(const TraceRecord *record, const cJSON *frame);
/* The innermost frame that is no library's, or NULL. */
const cJSON *trace_own_frame(const TraceRecord *record, const cJSON *stack);

/* Of an envelope: the id of its compilation, or NULL. Ids start again at torch._dynamo.reset(),
 * so after the first of those 3/1 becomes 2:3/1. */
const char *trace_record_id(Context *context, const cJSON *json, int resets);
int trace_int(const cJSON *object, const char *key);    /* or -1 */
Slice trace_text(const cJSON *object, const char *key); /* or empty */
