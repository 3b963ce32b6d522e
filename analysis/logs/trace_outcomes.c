#include "analysis/logs/trace_outcomes.h"

#include "analysis/logs/break_text.h"
#include "analysis/logs/dynamo_trace.h"
#include "analysis/logs/error_text.h"
#include "analysis/logs/process_faults.h"
#include "ir/text/json.h"

enum { FIRST_TO_LOG_EVERY_SKIP = 11 };

static Process *process_of(DynamoTrace *trace, const TraceRecord *record)
{
    return record->id ? processes_find(&trace->processes, record->writer) : NULL;
}

/* A backend that gives up is told of twice, and the second is the break. */
void outcome_read_break(void *state, const TraceRecord *record)
{
    Process *process = process_of(state, record);
    if (process && !starts_with(record->payload.start, "WON'T CONVERT"))
        break_read_message(process, record->id, record->payload, false);
}

/* It is held for the metrics, which say what became of it. */
void outcome_read_error(void *state, const TraceRecord *record)
{
    Process *process = process_of(state, record);
    if (!process)
        return;
    buffer_truncate(&process->error, 0);
    buffer_append(&process->error, record->payload.start, record->payload.length);
}

/* Without the traceback, the metrics have enough to write one. */
static void write_error(const TraceRecord *record, Buffer *out)
{
    const cJSON *metrics = record->body;
    Slice type = trace_text(metrics, "fail_type"), quoted = text_between(type, "'", "'");
    type = quoted.length ? quoted : type; /* <class 'torch._dynamo.exc.Unsupported'> */
    buffer_printf(out, "%s%.*s: %s\n", slice_find(type, ".") ? "" : "torch._dynamo.exc.",
                  SLICE_ARGUMENTS(type), trace_text(metrics, "fail_reason").start);
    if (json_string(metrics, "fail_user_frame_filename"))
        buffer_printf(out, "\nfrom user code:\n  File \"%s\", line %d\n",
                      json_string(metrics, "fail_user_frame_filename"),
                      trace_int(metrics, "fail_user_frame_lineno"));
}

/* A break ends a compilation both under fullgraph=True and where Dynamo cannot resume. The second
 * is logged as a skip, but only by newer releases. */
static FailureFate fate_of(const Log *log, const cJSON *metrics)
{
    Slice type = trace_text(metrics, "fail_type");
    if (slice_find(type, "Unsupported") || slice_find(type, "UserError"))
        return log_minor_release(log) >= FIRST_TO_LOG_EVERY_SKIP || log->shows_every_skip
                   ? FATE_RAISED
                   : FATE_UNSURE;
    bool is_always_raised = slice_find(type, "LimitHit") || slice_find(type, "Uncaptured") ||
                            slice_find(type, "KeyboardInterrupt");
    return !is_always_raised && cJSON_IsTrue(json_member(metrics, "config_suppress_errors"))
               ? FATE_SUPPRESSED
               : FATE_RAISED;
}

static void add_failure(Process *process, const TraceRecord *record, LoggedFailure failure)
{
    if (!process->error.length)
        write_error(record, &process->error);
    error_read(process, (Slice){process->error.data, process->error.length}, failure);
}

static void add_refusal(Process *process, const TraceRecord *record, Slice failure)
{
    Slice limit = text_between(failure, "currently set to ", ")");
    Slice compiles = text_between(slice_of(record->id), "/", "/");
    int number = text_take_number(&limit);
    number = number < 0 ? trace_int(record->body, "cache_size") : number;
    number = number < 0 ? text_take_number(&compiles) : number;
    const char *setting = text_keep(record->context, text_between(failure, "Limit type: ", "\n"));
    process_add_limit(process, &(Recompile){record->id, .setting = setting}, MAX(number, 0));
}

static void read_ending(Process *process, const TraceRecord *record, Plan *plan)
{
    const cJSON *metrics = record->body;
    Slice type = trace_text(metrics, "fail_type"), reason = trace_text(metrics, "fail_reason");
    bool is_hard_limit = slice_find(type, "LimitHit");
    if (is_hard_limit || break_is_limit(reason)) {
        add_refusal(process, record, reason);
        if (is_hard_limit)
            add_failure(process, record, (LoggedFailure){record->id, .fate = FATE_RAISED});
    } else if (type.length && !(plan && plan->outcome == OUTCOME_SKIPPED)) {
        if (plan)
            plan->outcome = OUTCOME_FAILED;
        add_failure(process, record,
                    (LoggedFailure){record->id, .fate = fate_of(process->all->log, metrics)});
    } else if (!type.length && process->break_id == record->id &&
               cJSON_IsFalse(json_member(metrics, "has_guarded_code"))) {
        /* Before 2.11 this is all that a break in a loop leaves. */
        process_add_skip(process, (SkippedFrame){record->id, .reason = SKIP_LOOP,
                                                 .cause = process->latest_break});
    }
}

void outcome_read_metrics(void *state, const TraceRecord *record)
{
    Process *process = process_of(state, record);
    if (!process)
        return;
    Plan *plan = process_find_plan(process, record->id);
    if (plan && plan->outcome != OUTCOME_SKIPPED && !plan->refused) {
        plan->has_open_floats =
            cJSON_IsTrue(json_member(record->body, "tensorify_float_success")) &&
            !cJSON_IsArray(json_member(record->body, "tensorify_float_failure"));
        bool is_counted = json_member(record->body, "graph_op_count");
        plan->operators = MAX(trace_int(record->body, "graph_op_count"), 0);
        plan->outcome = plan->operators ? OUTCOME_GRAPH
                        : is_counted    ? OUTCOME_NO_GRAPH
                                        : OUTCOME_UNKNOWN;
    }
    read_ending(process, record, plan);
    process->break_id = NULL;
    buffer_free(&process->error);
}

/* The backward graph is compiled at the first backward(), and nothing suppresses its errors. */
void outcome_read_backward(void *state, const TraceRecord *record)
{
    Process *process = process_of(state, record);
    if (!process || !trace_text(record->body, "fail_type").length)
        return;
    add_failure(process, record,
                (LoggedFailure){record->id, .fate = FATE_RAISED, .is_backward = true});
    buffer_free(&process->error);
}
