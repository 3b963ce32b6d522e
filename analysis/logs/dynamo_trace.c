#include "analysis/logs/dynamo_trace.h"

#include "analysis/logs/frame_names.h"
#include "analysis/logs/process_faults.h"
#include "analysis/logs/trace_outcomes.h"
#include "ir/datum.h"
#include "ir/text/json.h"

enum { GRAPHS_KEPT = 64, DIMENSIONS_KEPT = 64 };

/* NULL for a record that belongs to no compilation. */
static Process *process_of(DynamoTrace *trace, const TraceRecord *record)
{
    return record->id ? processes_find(&trace->processes, record->writer) : NULL;
}

static void name_plan(const TraceRecord *record, Plan *plan, Slice function, const char *file,
                      int line)
{
    if (function.length)
        plan->function = text_keep(record->context, function);
    if (file && line >= 0)
        plan->location = context_printf(record->context, "%s:%d", file, line);
}

/* The stack ends in the frame that is being compiled. */
static void read_start(void *state, const TraceRecord *record)
{
    Process *process = process_of(state, record);
    if (!process)
        return;
    Log *log = process->all->log;
    log->shows_every_compile = true;
    process->compiling = record->id;
    process_goes_on(process);
    process_see_id(process, slice_of(record->id));
    if (!process_charge(process, 0))
        return;
    const cJSON *stack = json_member(record->body, "stack");
    const cJSON *last = cJSON_GetArrayItem(stack, cJSON_GetArraySize(stack) - 1);
    Plan *plan = process_plan(process, record->id);
    name_plan(record, plan, trace_text(last, "name"), trace_frame_file(record, last),
              trace_int(last, "line"));
    plan->outcome = OUTCOME_UNFINISHED;
    if (trace_lacks_file(record, last))
        context_note(log->context, &log->gaps, "%s lacks the start of a trace", log->name);
}

static void read_metrics(void *state, const TraceRecord *record)
{
    Process *process = process_of(state, record);
    if (!process)
        return;
    const cJSON *metrics = record->body;
    process->compiling = NULL;
    if (process_charge(process, 0)) {
        Plan *plan = process_plan(process, record->id);
        name_plan(record, plan, trace_text(metrics, "co_name"),
                  text_keep(record->context, trace_text(metrics, "co_filename")),
                  trace_int(metrics, "co_firstlineno"));
        double seconds = cJSON_GetNumberValue(json_member(metrics, "entire_frame_compile_time_s"));
        plan->seconds = seconds > 0 && seconds < 1e9 ? seconds : 0;
    }
}

/* A JSON list of reasons, or a single one as bare text. */
static void read_reasons(void *state, const TraceRecord *record)
{
    Process *process = process_of(state, record);
    if (!process)
        return;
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
        if (process_charge(process, 0))
            process_add_recompile(process, &recompile);
        else
            process->dropped++;
    }
    vec_free(&recompile.reasons);
    cJSON_Delete(list);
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

static MapEntry *described_tensor(DynamoTrace *trace, const Process *process,
                                  const TraceRecord *record)
{
    if (trace->described != record->id || trace->describer != process) {
        trace->describer = process;
        map_free(&trace->tensors);
        map_free(&trace->sources);
        trace->described = record->id;
    }
    int key[] = {trace_int(record->body, "describer_id"), trace_int(record->body, "id")};
    return map_insert(&trace->tensors, key, sizeof key);
}

static void read_tensor(void *state, const TraceRecord *record)
{
    Process *process = process_of(state, record);
    if (!process)
        return;
    const cJSON *body = record->body;
    Size sizes[DIMENSIONS_KEPT], strides[DIMENSIONS_KEPT];
    int rank = cJSON_GetArraySize(json_member(body, "size"));
    Slice name = trace_text(body, "dtype");
    text_take(&name, "torch.");
    Dtype dtype = dtype_from_python_name(name.start, name.length);
    if (rank > DIMENSIONS_KEPT || dtype == DTYPE_UNKNOWN ||
        !read_sizes(json_member(body, "size"), rank, sizes) ||
        !process_charge(process, 2 * (sizeof(Tensor) + (size_t)rank * sizeof(Size))))
        return;
    Tensor *tensor = tensor_new(&record->context->arena, dtype, rank, sizes);
    if (rank && read_sizes(json_member(body, "stride"), rank, strides))
        memcpy(tensor->strides, strides, (size_t)rank * sizeof(Size));
    tensor->offset = size_of(MAX(trace_int(body, "storage_offset"), 0));
    tensor->device = device_named(record->context, trace_text(body, "device"));
    tensor->requires_grad = cJSON_IsTrue(json_member(body, "requires_grad"));
    described_tensor(state, process, record)->pointer = tensor_is_sane(tensor) ? tensor : NULL;
}

/* A compilation that restarts describes its inputs again. */
static void read_source(void *state, const TraceRecord *record)
{
    Process *process = process_of(state, record);
    if (!process)
        return;
    if (!process_charge(process, 0))
        return;
    Tensor *tensor = (Tensor *)described_tensor(state, process, record)->pointer;
    const char *source = python_keep_source(record->context, trace_text(record->body, "source"));
    if (tensor && source &&
        !map_insert(&((DynamoTrace *)state)->sources, source, strlen(source))->number++)
        vec_push(&process->found.inputs, (LoggedInput){record->id, source, datum_tensor(tensor)});
}

static void add_condition(Process *process, const TraceRecord *record, Slice text,
                          const cJSON *frame)
{
    if (!process_charge(process, 2 * sizeof(LoggedCondition) + text.length))
        return;
    LoggedCondition condition = {record->id, python_keep_source(record->context, text)};
    if (frame) {
        condition.location = trace_frame_location(record, frame);
        condition.code = text_keep(record->context, trace_text(frame, "loc"));
    }
    if (condition.text)
        vec_push(&process->found.conditions, condition);
}

static void read_condition(void *state, const TraceRecord *record)
{
    Process *process = process_of(state, record);
    if (!process)
        return;
    add_condition(process, record, trace_text(record->body, "expr"), NULL);
}

static void read_specialisation(void *state, const TraceRecord *record)
{
    Process *process = process_of(state, record);
    if (!process)
        return;
    const cJSON *sources = json_member(record->body, "sources");
    const cJSON *frame = trace_own_frame(record, json_member(record->body, "user_stack"));
    JSON_FOR_EACH (source, sources) {
        if (cJSON_IsString(source))
            add_condition(process, record, slice_of(source->valuestring), frame);
    }
}

static void read_graph(void *state, const TraceRecord *record)
{
    Process *process = process_of(state, record);
    if (!process)
        return;
    Log *log = process->all->log, *found = &process->found;
    Slice text = record->payload;
    if ((log->wanted & LOG_GRAPHS) || found->graphs.count >= GRAPHS_KEPT ||
        process != process->all->lowest || record->is_cut ||
        !process_charge(process, text.length / 2))
        return;
    Arena *arena = &record->context->arena;
    Source *source = ARENA_NEW(arena, Source, 1);
    *source = (Source){log->name, arena_string(arena, text.start, text.length), text.length};
    vec_push(&found->graphs,
             (LoggedGraph){"dynamo_output_graph", record->id, record->line, source});
}

const TraceHandler dynamo_trace_handlers[] = {
    {"dynamo_start", read_start},
    {"compilation_metrics", read_metrics},
    {"recompile_reasons", read_reasons},
    {"dynamo_graph_break_reason", outcome_read_break},
    {"dynamo_error", outcome_read_error},
    {"compilation_metrics", outcome_read_metrics},
    {"bwd_compilation_metrics", outcome_read_backward},
    {"describe_tensor", read_tensor, LOG_INPUTS},
    {"describe_source", read_source, LOG_INPUTS},
    {"guard_added_fast", read_condition, LOG_INPUTS},
    {"guard_added", read_condition, LOG_INPUTS},
    {"symbolic_shape_specialization", read_specialisation, LOG_INPUTS},
    {"dynamo_output_graph", read_graph, LOG_INPUTS},
    {"dynamo_start", frame_read_call},
    {"dynamo_output_graph", frame_read_graph},
    {"dynamo_cpp_guards_str", frame_read_guards},
    {"compilation_metrics", frame_read_settings},
    {0}};

void dynamo_trace_finish(DynamoTrace *trace)
{
    Log *log = trace->processes.log;
    FOR_EACH (process, &trace->processes.all) {
        if (!*process || !(*process)->compiling)
            continue;
        const char *name = writers_name_one(&log->writers, log->context, (*process)->writer);
        context_note(log->context, &log->gaps, "%s ends while %s is compiling %s", log->name,
                     name ? name : "the program", (*process)->compiling);
    }
    map_free(&trace->tensors);
    map_free(&trace->sources);
}
