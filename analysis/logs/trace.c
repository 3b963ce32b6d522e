#include "analysis/logs/trace.h"

#include "analysis/logs/dynamo_message.h"
#include "ir/datum.h"
#include "ir/text/json.h"

enum { PAYLOAD_LIMIT = 4 << 20, GRAPHS_KEPT = 64, FILES_KEPT = 1 << 16, DIMENSIONS_KEPT = 64 };

typedef struct {
    TraceReader *trace;
    Context *context;
    Process *process;
    const char *id;
    const cJSON *body; /* what the key that names its kind holds */
    Slice payload;
} Record;

int trace_int(const cJSON *object, const char *key)
{
    const cJSON *item = json_member(object, key);
    return cJSON_IsNumber(item) ? item->valueint : -1;
}

static Slice text_field(const cJSON *object, const char *key)
{
    const char *text = json_string(object, key);
    return slice_of(text ? text : "");
}

static void read_file_name(const Record *record)
{
    const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(record->body, 0));
    const cJSON *number = cJSON_GetArrayItem(record->body, 1);
    if (name && cJSON_IsNumber(number) && record->trace->files.count < FILES_KEPT)
        map_insert(&record->trace->files, (int[]){record->trace->writer, number->valueint},
                   sizeof(int[2]))
            ->pointer = text_keep(record->context, slice_of(name));
}

static void name_plan(const Record *record, Plan *plan, Slice function, const char *file, int line)
{
    if (function.length)
        plan->function = text_keep(record->context, function);
    if (file && line >= 0)
        plan->location = context_printf(record->context, "%s:%d", file, line);
}

static const char *file_of(const Record *record, const cJSON *frame)
{
    const MapEntry *file =
        map_find(&record->trace->files,
                 (int[]){record->trace->writer, trace_int(frame, "filename")}, sizeof(int[2]));
    return file ? file->pointer : NULL;
}

/* The innermost frame that is no library's, or NULL. */
static const cJSON *own_frame(const Record *record, const cJSON *stack)
{
    const cJSON *own = NULL;
    JSON_FOR_EACH (frame, stack) {
        const char *file = file_of(record, frame);
        own = file && !python_is_library(slice_of(file)) ? frame : own;
    }
    return own;
}

static const char *frame_location(const Record *record, const cJSON *frame)
{
    return context_printf(record->context, "%s:%d", file_of(record, frame),
                          trace_int(frame, "line"));
}

/* The stack ends in the frame that is being compiled. */
static void read_start(const Record *record)
{
    Log *log = record->trace->processes->log;
    log->shows_every_compile = true;
    record->process->compiling = record->id;
    process_see_id(record->process, slice_of(record->id));
    if (!process_charge(record->process, 0))
        return;
    const cJSON *stack = json_member(record->body, "stack"), *own = own_frame(record, stack);
    const cJSON *last = cJSON_GetArrayItem(stack, cJSON_GetArraySize(stack) - 1);
    Plan *plan = process_plan(record->process, record->id);
    name_plan(record, plan, text_field(last, "name"), file_of(record, last),
              trace_int(last, "line"));
    if (json_member(last, "filename") && !file_of(record, last) &&
        record->trace->files.count < FILES_KEPT)
        context_note(log->context, &log->gaps, "%s lacks the start of a trace", log->name);
    if (own && own != last)
        plan->caller = frame_location(record, own);
}

static void read_refusal(const Record *record, Slice failure)
{
    Slice limit = text_between(failure, "currently set to ", ")");
    int number = text_take_number(&limit);
    if (number < 0)
        number = MAX(trace_int(record->body, "cache_size"), 0);
    process_add_limit(record->process, &(Recompile){record->id}, number);
}

static void read_metrics(const Record *record)
{
    const cJSON *metrics = record->body;
    record->process->compiling = NULL;
    if (process_charge(record->process, 0)) {
        Plan *plan = process_plan(record->process, record->id);
        name_plan(record, plan, text_field(metrics, "co_name"),
                  text_keep(record->context, text_field(metrics, "co_filename")),
                  trace_int(metrics, "co_firstlineno"));
        double seconds = cJSON_GetNumberValue(json_member(metrics, "entire_frame_compile_time_s"));
        plan->seconds = seconds > 0 && seconds < 1e9 ? seconds : 0;
    }
    Slice failure = text_field(metrics, "fail_reason");
    if (slice_find(failure, "recompile limit exceeded") || slice_find(failure, "_limit reached"))
        read_refusal(record, failure);
}

/* A JSON list of reasons, or a single one as bare text. */
static void read_reasons(const Record *record)
{
    Process *process = record->process;
    Recompile recompile = {record->id};
    bool is_list = *record->payload.start == '[';
    cJSON *list =
        is_list ? cJSON_ParseWithLength(record->payload.start, record->payload.length) : NULL;
    JSON_FOR_EACH (item, list) {
        if (cJSON_IsString(item))
            vec_push(&recompile.reasons, slice_of(item->valuestring));
    }
    if (!is_list && record->payload.length)
        vec_push(&recompile.reasons, record->payload);
    if (recompile.reasons.count) {
        process->compiling = record->id;
        if (process_charge(record->process, 0))
            process_add_recompile(process, &recompile);
        else
            process->dropped++;
    }
    vec_free(&recompile.reasons);
    cJSON_Delete(list);
}

static void read_break(const Record *record)
{
    message_read(record->process, MESSAGE_BREAK, slice_of(record->id), record->payload);
}

/* False unless it is a list of `count` plain sizes: a symbol is printed as a string. */
static bool read_sizes(const cJSON *list, int count, Size *sizes)
{
    if (cJSON_GetArraySize(list) != count || !cJSON_IsArray(list))
        return false;
    JSON_FOR_EACH (item, list) {
        if (!cJSON_IsNumber(item) || item->valuedouble < 0 || item->valuedouble > 1e15)
            return false;
        *sizes++ = size_of((int64_t)item->valuedouble);
    }
    return true;
}

/* device(type='cuda', index=0) */
static Device device_named(Context *context, Slice text)
{
    const char *type = text_keep(context, text_between(text, "type='", "'"));
    Slice index = text_between(text, "index=", ")");
    int number = text_take_number(&index);
    return type && number >= 0 ? context_printf(context, "%s:%d", type, number) : type;
}

static MapEntry *described_tensor(const Record *record)
{
    if (record->trace->described != record->id || record->trace->describer != record->process) {
        record->trace->describer = record->process;
        map_free(&record->trace->tensors);
        map_free(&record->trace->sources);
        record->trace->described = record->id;
    }
    int key[] = {trace_int(record->body, "describer_id"), trace_int(record->body, "id")};
    return map_insert(&record->trace->tensors, key, sizeof key);
}

static void read_tensor(const Record *record)
{
    const cJSON *body = record->body;
    Size sizes[DIMENSIONS_KEPT], strides[DIMENSIONS_KEPT];
    int rank = cJSON_GetArraySize(json_member(body, "size"));
    Slice name = text_field(body, "dtype");
    text_take(&name, "torch.");
    Dtype dtype = dtype_from_python_name(name.start, name.length);
    if (rank > DIMENSIONS_KEPT || dtype == DTYPE_UNKNOWN ||
        !read_sizes(json_member(body, "size"), rank, sizes) ||
        !process_charge(record->process, 2 * (sizeof(Tensor) + (size_t)rank * sizeof(Size))))
        return;
    Tensor *tensor = tensor_new(&record->context->arena, dtype, rank, sizes);
    if (rank && read_sizes(json_member(body, "stride"), rank, strides))
        memcpy(tensor->strides, strides, (size_t)rank * sizeof(Size));
    tensor->offset = size_of(MAX(trace_int(body, "storage_offset"), 0));
    tensor->device = device_named(record->context, text_field(body, "device"));
    tensor->requires_grad = cJSON_IsTrue(json_member(body, "requires_grad"));
    described_tensor(record)->pointer = tensor_is_sane(tensor) ? tensor : NULL;
}

/* A compilation that restarts describes its inputs again. */
static void read_source(const Record *record)
{
    if (!process_charge(record->process, 0))
        return;
    Tensor *tensor = (Tensor *)described_tensor(record)->pointer;
    const char *source = python_keep_source(record->context, text_field(record->body, "source"));
    if (tensor && source && !map_insert(&record->trace->sources, source, strlen(source))->number++)
        vec_push(&record->process->found.inputs,
                 (LoggedInput){record->id, source, datum_tensor(tensor)});
}

static void add_condition(const Record *record, Slice text, const cJSON *frame)
{
    if (!process_charge(record->process, 2 * sizeof(LoggedCondition) + text.length))
        return;
    LoggedCondition condition = {record->id, python_keep_source(record->context, text)};
    if (frame) {
        condition.location = frame_location(record, frame);
        condition.code = text_keep(record->context, text_field(frame, "loc"));
    }
    if (condition.text)
        vec_push(&record->process->found.conditions, condition);
}

static void read_condition(const Record *record)
{
    add_condition(record, text_field(record->body, "expr"), NULL);
}

static void read_specialisation(const Record *record)
{
    const cJSON *sources = json_member(record->body, "sources");
    const cJSON *frame = own_frame(record, json_member(record->body, "user_stack"));
    JSON_FOR_EACH (source, sources) {
        if (cJSON_IsString(source))
            add_condition(record, slice_of(source->valuestring), frame);
    }
}

static void read_graph(const Record *record)
{
    Log *log = record->trace->processes->log, *found = &record->process->found;
    Slice text = record->payload;
    if ((log->wanted & LOG_GRAPHS) || found->graphs.count >= GRAPHS_KEPT ||
        record->process != record->trace->processes->lowest || text.length >= PAYLOAD_LIMIT ||
        !process_charge(record->process, text.length / 2))
        return;
    Arena *arena = &record->context->arena;
    Source *source = ARENA_NEW(arena, Source, 1);
    *source = (Source){log->name, arena_string(arena, text.start, text.length), text.length};
    vec_push(&found->graphs,
             (LoggedGraph){"dynamo_output_graph", record->id, record->trace->line, source});
}

/* Records are told by how their JSON starts, so that the many others are never parsed. */
static const struct RecordKind {
    const char *start;
    LogParts part;
    void (*read)(const Record *record);
} kinds[] = {
    {"str\"", LOG_COMPILATIONS, read_file_name},
    {"dynamo_start\"", LOG_COMPILATIONS, read_start},
    {"compilation_metrics\"", LOG_COMPILATIONS, read_metrics},
    {"artifact\": {\"name\": \"recompile_reasons\"", LOG_COMPILATIONS, read_reasons},
    {"artifact\": {\"name\": \"dynamo_graph_break_reason\"", LOG_COMPILATIONS, read_break},
    {"describe_tensor\"", LOG_INPUTS, read_tensor},
    {"describe_source\"", LOG_INPUTS, read_source},
    {"guard_added_fast\"", LOG_INPUTS, read_condition},
    {"guard_added\"", LOG_INPUTS, read_condition},
    {"symbolic_shape_specialization\"", LOG_INPUTS, read_specialisation},
    {"dynamo_output_graph\"", LOG_INPUTS, read_graph},
};

const char *trace_record_id(Context *context, const cJSON *json)
{
    int frame = trace_int(json, "frame_id"), number = trace_int(json, "frame_compile_id");
    int autograd = trace_int(json, "compiled_autograd_id");
    if (frame < 0 || number < 0)
        return NULL;
    return autograd < 0 ? context_printf(context, "%d/%d", frame, number)
                        : context_printf(context, "!%d/%d/%d", autograd, frame, number);
}

static void close_record(TraceReader *trace)
{
    Processes *processes = trace->processes;
    const cJSON *json = trace->record;
    if (json) {
        Context *context = processes->log->context;
        Record record = {trace,       context,
                         NULL,        trace_record_id(context, json),
                         json->child, {buffer_text(&trace->payload), trace->payload.length}};
        Writers *writers = &processes->log->writers;
        if (record.id)
            record.process = processes_find(
                processes, writers_with_rank(writers, trace->writer, trace_int(json, "rank")));
        if (record.process || trace->kind->read == read_file_name)
            trace->kind->read(&record);
    }
    cJSON_Delete(trace->record);
    trace->record = NULL;
    buffer_truncate(&trace->payload, 0);
}

static void open_record(TraceReader *trace, const LogLine *line)
{
    Log *log = trace->processes->log;
    if (!trace->in_record)
        map_insert(&log->channels, "trace", strlen("trace"));
    trace->in_record = true;
    trace->writer = line->writer;
    trace->line = line->number;
    for (trace->kind = kinds; trace->kind < kinds + COUNT_OF(kinds); trace->kind++) {
        if (!starts_with(line->text.start + 2, trace->kind->start))
            continue;
        if (trace->kind->part == LOG_COMPILATIONS || (log->wanted & trace->kind->part))
            trace->record = cJSON_ParseWithLength(line->text.start, line->text.length);
        return;
    }
}

bool trace_line(TraceReader *trace, const LogLine *line)
{
    const char *text = line->text.start;
    if (trace->in_record && !line->level && *text == '\t') {
        if (line->writer != trace->writer)
            trace->processes->log->damage =
                "the traces of several processes are mixed in it; give the files that PyTorch wrote";
        if (trace->record && trace->payload.length < PAYLOAD_LIMIT) {
            buffer_append(&trace->payload, text + 1, line->text.length - 1);
            buffer_putc(&trace->payload, '\n');
        }
        return true;
    }
    if (!line->level)
        return false;
    close_record(trace);
    if (line->channel.length || line->id.length || !starts_with(text, "{\""))
        return trace->in_record = false;
    open_record(trace, line);
    return true;
}

void trace_finish(TraceReader *trace)
{
    Log *log = trace->processes->log;
    close_record(trace);
    FOR_EACH (process, &trace->processes->all) {
        if (!*process || !(*process)->compiling)
            continue;
        const char *name = writers_name_one(&log->writers, log->context, (*process)->writer);
        context_note(log->context, &log->gaps, "%s ends while %s is compiling %s", log->name,
                     name ? name : "the program", (*process)->compiling);
    }
    buffer_free(&trace->payload);
    map_free(&trace->files);
    map_free(&trace->tensors);
    map_free(&trace->sources);
}
