#include "analysis/logs/trace.h"

#include "ir/text/json.h"

enum { PAYLOAD_LIMIT = 4 << 20, FILES_KEPT = 1 << 16 };

int trace_int(const cJSON *object, const char *key)
{
    const cJSON *item = json_member(object, key);
    return cJSON_IsNumber(item) ? item->valueint : -1;
}

Slice trace_text(const cJSON *object, const char *key)
{
    const char *text = json_string(object, key);
    return slice_of(text ? text : "");
}

const char *trace_record_id(Context *context, const cJSON *json, int resets)
{
    int frame = trace_int(json, "frame_id"), number = trace_int(json, "frame_compile_id");
    int autograd = trace_int(json, "compiled_autograd_id");
    if (frame < 0 || number < 0)
        return NULL;
    const char *id = autograd < 0 ? context_printf(context, "%d/%d", frame, number)
                                  : context_printf(context, "!%d/%d/%d", autograd, frame, number);
    return resets ? context_printf(context, "%d:%s", resets + 1, id) : id;
}

const char *trace_frame_file(const TraceRecord *record, const cJSON *frame)
{
    const TraceReader *trace = record->trace;
    const MapEntry *file = map_find(
        &trace->files, (int[]){trace->writer, trace_int(frame, "filename")}, sizeof(int[2]));
    return file ? file->pointer : NULL;
}

bool trace_lacks_file(const TraceRecord *record, const cJSON *frame)
{
    return json_member(frame, "filename") && !trace_frame_file(record, frame) &&
           record->trace->files.count < FILES_KEPT;
}

const char *trace_frame_location(const TraceRecord *record, const cJSON *frame)
{
    return context_printf(record->context, "%s:%d", trace_frame_file(record, frame),
                          trace_int(frame, "line"));
}

const cJSON *trace_own_frame(const TraceRecord *record, const cJSON *stack)
{
    const cJSON *own = NULL;
    JSON_FOR_EACH (frame, stack) {
        const char *file = trace_frame_file(record, frame);
        own = file && !python_is_library(slice_of(file)) ? frame : own;
    }
    return own;
}

/* {"str": ["net.py", 0]} */
static void learn_file(TraceReader *trace, Slice text)
{
    cJSON *envelope = cJSON_ParseWithLength(text.start, text.length);
    const cJSON *pair = json_member(envelope, "str"), *number = cJSON_GetArrayItem(pair, 1);
    const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(pair, 0));
    if (name && cJSON_IsNumber(number) && trace->files.count < FILES_KEPT)
        map_insert(&trace->files, (int[]){trace->writer, number->valueint}, sizeof(int[2]))
            ->pointer = text_keep(trace->context, slice_of(name));
    cJSON_Delete(envelope);
}

void trace_flush(TraceReader *trace)
{
    TraceRecord *record = &trace->record;
    const cJSON *envelope = trace->envelope;
    if (!envelope)
        return;
    record->body = envelope->child;
    record->id = trace_record_id(trace->context, envelope, trace->resets);
    record->attempt = MAX(trace_int(envelope, "attempt"), 0);
    record->writer = writers_with_rank(trace->writers, trace->writer, trace_int(envelope, "rank"));
    record->payload = (Slice){buffer_text(&trace->payload), trace->payload.length};
    FOR_EACH (subscriber, &trace->subscribers) {
        if (strcmp(subscriber->handler->kind, record->kind) == 0)
            subscriber->handler->read(subscriber->state, record);
    }
    cJSON_Delete(trace->envelope);
    trace->envelope = NULL;
    buffer_truncate(&trace->payload, 0);
}

/* It is told from how the JSON starts, so that the many records nobody wants are never parsed. */
static Slice kind_of(Slice text)
{
    if (!text_take(&text, "{\"artifact\": {\"name\": \""))
        text_take(&text, "{\"");
    return text_between(text, "", "\"");
}

static void open_record(TraceReader *trace, const LogLine *line)
{
    Slice kind = kind_of(line->text);
    trace->in_record = true;
    trace->writer = line->writer;
    vec_extend(&trace->first_frames, line->writer + 1);
    int *starts = &trace->first_frames.items[line->writer];
    *starts += slice_is(kind, "dynamo_start") &&
               slice_find(line->text, "\"frame_id\": 0, \"frame_compile_id\": 0,") &&
               !slice_find(line->text, "\"compiled_autograd_id\"");
    trace->resets = MAX(*starts - 1, 0);
    if (slice_is(kind, "str"))
        learn_file(trace, line->text);
    FOR_EACH (subscriber, &trace->subscribers) {
        if (slice_is(kind, subscriber->handler->kind)) {
            trace->record = (TraceRecord){trace, trace->context, subscriber->handler->kind,
                                          .line = line->number, line->time};
            trace->envelope = cJSON_ParseWithLength(line->text.start, line->text.length);
            return;
        }
    }
}

static void take_payload(TraceReader *trace, const LogLine *line)
{
    trace->is_mixed |= line->writer != trace->writer;
    trace->record.is_cut |= trace->payload.length >= PAYLOAD_LIMIT;
    if (trace->envelope && !trace->record.is_cut) {
        buffer_append(&trace->payload, line->text.start + 1, line->text.length - 1);
        buffer_putc(&trace->payload, '\n');
    }
}

static bool take_line(TraceReader *trace, const LogLine *line)
{
    const char *text = line->text.start;
    if (!line->level) {
        bool is_payload = trace->in_record && *text == '\t';
        if (is_payload)
            take_payload(trace, line);
        return is_payload;
    }
    trace_flush(trace);
    if (line->channel.length || line->id.length || !starts_with(text, "{\""))
        return trace->in_record = false;
    open_record(trace, line);
    return true;
}

void trace_take_line(TraceReader *trace, LogLine *line)
{
    line->is_trace = take_line(trace, line);
    line->resets = line->is_trace ? trace->resets : 0;
}

void trace_free(TraceReader *trace)
{
    cJSON_Delete(trace->envelope);
    vec_free(&trace->subscribers);
    vec_free(&trace->first_frames);
    buffer_free(&trace->payload);
    map_free(&trace->files);
}
