/* Reads what Inductor warns of, from a program's output or a trace: CUDA graphs that it skipped or
 * cut, each with the stack that may follow, and hints on speed. */
#include "analysis/logs/inductor_reader.h"

enum { WARNINGS_KEPT = 500, STACK_LIMIT = 1 << 16 };

/* A warning whose stack may go on in the next line. */
typedef struct {
    InductorWarning warning;
    Buffer stack;
} OpenWarning;

typedef struct {
    Log *log;
    VEC(OpenWarning) open; /* by writer, as they interleave; with no words if there is none */
    Map places;            /* by kind and line, counting from 1 */
} WarningReader;

static void close_warning(WarningReader *reader, OpenWarning *open)
{
    Log *log = reader->log;
    InductorWarning warning = open->warning;
    if (!warning.words)
        return;
    Stack stack =
        python_read_stack(log->context, (Slice){buffer_text(&open->stack), open->stack.length});
    StackFrame frame = stack.own.location ? stack.own : stack.innermost;
    warning.line = (UserLine){frame.location, frame.code};
    open->warning.words = NULL;
    buffer_truncate(&open->stack, 0);

    bool is_unknown = warning.kind == WARNING_SKIPPED || warning.kind == WARNING_CUT;
    const void *key[] = {warning_rule(warning.kind), frame.location,
                         is_unknown ? warning.words : NULL};
    const MapEntry *known = map_find(&reader->places, (const void *)key, sizeof key);
    if (known) {
        InductorWarning *first = &log->inductor->warnings.items[known->number - 1];
        first->count++;
        first->subject = warning.kind == WARNING_MANY_SIZES ? warning.subject : first->subject;
    } else if (log->inductor->warnings.count < WARNINGS_KEPT) {
        vec_push(&log->inductor->warnings, warning);
        map_insert(&reader->places, (const void *)key, sizeof key)->number =
            log->inductor->warnings.count;
    } else {
        context_note(log->context, &log->notes, "only the first %d of Inductor's warnings are kept",
                     WARNINGS_KEPT);
    }
}

/* Where in the line a message on CUDA graphs starts; or NULL. */
static const char *find_cudagraph_message(const char *text, WarningFamily *family)
{
    static const char *const skips[] = {"skipping cudagraphs due to ", "skipping cudagraph due to ",
                                        "skipping cudagraphs for ", "disabling cudagraphs "};
    const char *found = NULL;
    *family = FAMILY_SKIP;
    for (int i = 0; !found && i < COUNT_OF(skips); i++)
        found = strstr(text, skips[i]);
    if (found)
        return found;
    *family = FAMILY_PARTITION;
    return strstr(text, "cudagraph partition due to ");
}

static bool open_warning(Context *context, const char *text, OpenWarning *open)
{
    WarningFamily family = FAMILY_HINT;
    const char *start = strstr(text, "cudagraph") ? find_cudagraph_message(text, &family) : NULL;
    /* From 2.11: "op2: reason=cpu ops, ir=DeviceCopy", which is said of every node if they are off.
     */
    const char *reason = start ? NULL : strstr(text, ": reason=");
    if (reason && strstr(reason, ", ir=") && !strstr(reason, "partition includes all ops"))
        start = reason + strlen(": ");
    family = !start ? FAMILY_HINT : reason ? FAMILY_PARTITION : family;
    start = start ? start : text;
    WarningKind kind;
    if (family == FAMILY_HINT && !warning_kind_of(family, text, &kind))
        return false;
    /* A script may name a warning in order to hide it. */
    if (*skip_spaces(text) == '#' || strstr(text, "filterwarnings(") || strstr(text, "warn(") ||
        starts_with(skip_spaces(text), "message="))
        return false;
    Slice words = text_between(text_between(slice_of(start), "", "Found from"), "", ", ir=");
    const char *kept = text_keep(context, text_between(words, "", "\n"));
    if (!kept || !warning_kind_of(family, kept, &kind))
        return false;
    const WarningRule *rule = warning_rule(kind);
    const char *subject = rule->subject_after ? past_mark(kept, rule->subject_after) : NULL;
    size_t length = subject ? strcspn(subject, rule->subject_until) : 0;
    length -= length && subject[length - 1] == '.';
    open->warning =
        (InductorWarning){kind, kept, text_keep(context, (Slice){subject, length}), .count = 1};
    const char *stack = past_mark(start, "Found from");
    if (stack)
        buffer_printf(&open->stack, "%.*s\n", STACK_LIMIT, stack + strspn(stack, " :"));
    return true;
}

static bool continues_stack(const OpenWarning *open, const char *text)
{
    return open->warning.words && warning_rule(open->warning.kind)->family != FAMILY_HINT &&
           open->stack.length < STACK_LIMIT && (*text == ' ' || starts_with(text, "File \"")) &&
           !strstr(text, ": reason=");
}

static void read_line(void *state, const LogLine *line)
{
    WarningReader *reader = state;
    if (line->is_trace || (line->channel.length && !slice_is(line->channel, "cudagraphs") &&
                           !slice_is(line->channel, "perf_hints")))
        return;
    vec_extend(&reader->open, line->writer + 1);
    OpenWarning *open = &reader->open.items[line->writer];
    if (continues_stack(open, line->text.start)) {
        buffer_printf(&open->stack, "%.4096s\n", line->text.start);
        return;
    }
    if (!line->text.length)
        return;
    close_warning(reader, open);
    if (open_warning(reader->log->context, line->text.start, open) && line->id.length)
        open->warning.id = text_keep(reader->log->context, line->id);
}

static void read_metrics(void *state, const TraceRecord *record)
{
    Slice reason = trace_text(record->body, "cudagraph_skip_reason");
    OpenWarning open = {0};
    if (reason.length &&
        open_warning(record->context,
                     context_printf(
                         record->context, "%s%.*s",
                         strstr(reason.start, "ing cudagraph") ? "" : "skipping cudagraphs due to ",
                         STACK_LIMIT, reason.start),
                     &open)) {
        open.warning.id = record->id;
        close_warning(state, &open);
    }
    buffer_free(&open.stack);
}

static void *begin(Log *log)
{
    if (!(log->wanted & LOG_KERNELS))
        return NULL;
    WarningReader *reader = NEW(WarningReader, 1);
    reader->log = log;
    return reader;
}

static void end(void *state)
{
    WarningReader *reader = state;
    FOR_EACH (open, &reader->open) {
        close_warning(reader, open);
        buffer_free(&open->stack);
    }
    vec_free(&reader->open);
    map_free(&reader->places);
    free(reader);
}

static LogMatch recognise(const char *name, Slice start)
{
    WarningFamily family;
    WarningKind kind;
    (void)name;
    if (!find_cudagraph_message(start.start, &family) &&
        !warning_kind_of(FAMILY_HINT, start.start, &kind))
        return MATCH_NONE;
    return slice_find(start, "import torch") ? MATCH_MENTION : MATCH_LOG;
}

static const TraceHandler records[] = {
    {"compilation_metrics", read_metrics}, {"bwd_compilation_metrics", read_metrics}, {0}};

const LogReader inductor_warnings_reader = {recognise, begin, read_line, end, records};
