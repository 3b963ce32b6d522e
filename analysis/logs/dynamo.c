/* The reader of Dynamo's logs. It gathers each process's lines into messages, since ranks that
 * share a terminal interleave, and passes a trace's records on. */
#include "analysis/logs/break_text.h"
#include "analysis/logs/dynamo_message.h"
#include "analysis/logs/dynamo_trace.h"
#include "analysis/logs/process_faults.h"
#include "analysis/logs/tracebacks.h"

/* Without prefixes nothing marks a message's end, so enough plain lines in a row do. */
enum { MESSAGE_LIMIT_BYTES = 1 << 20, STRAY_LINE_LIMIT = 50 };

typedef struct {
    MessageKind kind;
    char level;
    double time;
    bool prefixes_repeat; /* so a line without one is the program's own output */
    bool is_interrupted;  /* by another logger's line */
    int stray_lines;
    Buffer id, text;
    Buffer margin; /* what stood before its first line: a prefix of an unknown form, or an indent */
} Message;

typedef struct {
    DynamoTrace trace;
    VEC(Message) messages;     /* for each writer, the one that is open */
    VEC(Traceback) tracebacks; /* likewise */
} DynamoReader;

static void *begin(Log *log)
{
    if (!(log->wanted & (LOG_COMPILATIONS | LOG_INPUTS)))
        return NULL;
    DynamoReader *reader = NEW(DynamoReader, 1);
    reader->trace.processes.log = log;
    return reader;
}

static Slice contents(const Buffer *buffer)
{
    return (Slice){buffer_text(buffer), buffer->length};
}

/* Each entry of the cache has a bullet, but in 2.1's tuple. */
static bool lacks_reasons(const Message *message)
{
    const char *text = buffer_text(&message->text);
    return message->kind == MESSAGE_RECOMPILE && !strstr(text, "- ") && !strstr(text, "', ");
}

static void close_message(DynamoReader *reader, int place)
{
    Message *message = &reader->messages.items[place];
    Log *log = reader->trace.processes.log;
    if (!message->kind)
        return;
    if (lacks_reasons(message))
        context_note(log->context, &log->notes,
                     "%s has a recompile with no reason that can be read", log->name);
    message_read(processes_find(&reader->trace.processes, place), message->kind,
                 contents(&message->id), contents(&message->text));
    buffer_free(&message->id);
    buffer_free(&message->text);
    buffer_free(&message->margin);
    *message = (Message){0};
}

static void append_line(Message *message, Slice text)
{
    if (message->text.length < MESSAGE_LIMIT_BYTES) {
        buffer_append(&message->text, text.start, MIN(text.length, MESSAGE_LIMIT_BYTES));
        buffer_putc(&message->text, '\n');
    }
}

/* The compile id in a prefix of the user's own format: [3/1] */
static Slice id_in_margin(Slice margin)
{
    for (const char *at; (at = slice_find(margin, "["));) {
        Slice rest = margin = slice_between(at + 1, slice_end(margin));
        if (text_take_number(&rest) >= 0 && text_take(&rest, "/") && text_take_number(&rest) >= 0 &&
            rest.length && (*rest.start == ']' || *rest.start == '_'))
            return slice_between(margin.start, rest.start);
    }
    return (Slice){"", 0};
}

static void open_message(DynamoReader *reader, const LogLine *line, MessageKind kind,
                         const char *start)
{
    close_message(reader, line->writer);
    Message *message = &reader->messages.items[line->writer];
    bool is_advice = kind == MESSAGE_BREAK && line->level == 'W' && !line->channel.length;
    *message = (Message){is_advice ? MESSAGE_BREAK_WARNING : kind, line->level, line->time};
    Slice margin = slice_between(line->text.start, start);
    Slice id = line->id.length ? line->id : id_in_margin(margin);
    buffer_append(&message->id, id.start, id.length);
    buffer_append(&message->margin, margin.start, margin.length);
    append_line(message, slice_between(start, slice_end(line->text)));
}

static bool has_its_prefix(const Message *message, const LogLine *line)
{
    bool has_its_id =
        line->id.length ? slice_is(line->id, buffer_text(&message->id)) : !message->id.length;
    return line->level == message->level && has_its_id &&
           (!message->is_interrupted || line->time == message->time);
}

/* False if the line shows that the message is over. All the lines of one have the same time, so
 * where there is a time, another logger's line only interrupts it. */
static bool continue_message(Message *message, const LogLine *line, bool is_ours)
{
    if (!is_ours || (line->level && !has_its_prefix(message, line))) {
        message->is_interrupted = true;
        return message->time > 0;
    }
    if (!line->level && (message->prefixes_repeat || message->is_interrupted))
        return true;
    if (line->level && !message->prefixes_repeat) /* so what came since its first line was stray */
        buffer_truncate(&message->text,
                        MIN(strcspn(buffer_text(&message->text), "\n") + 1, message->text.length));
    message->prefixes_repeat = line->level;
    Slice text = text_without_margin(line->text, contents(&message->margin));
    append_line(message, text);
    bool is_plain = text.length && !message->prefixes_repeat && *text.start != ' ' &&
                    *text.start != '-' && !starts_with(text.start, "guard ");
    message->stray_lines = is_plain ? message->stray_lines + 1 : 0;
    return message->stray_lines < STRAY_LINE_LIMIT;
}

/* Every line that is logged while a frame compiles carries its id, whatever its channel. */
static void read_id(DynamoReader *reader, const LogLine *line)
{
    Processes *processes = &reader->trace.processes;
    Slice traced = line->text;
    bool is_start = text_take(&traced, "Step 1: torchdynamo start tracing ");
    Process *process = processes_find(processes, line->writer);
    SeenFrame *frame = process_see_id(process, line->id);
    process_goes_on(process);
    processes->log->shows_every_compile |= is_start || slice_is(line->text, "create_env");
    processes->log->shows_every_skip |= is_start;
    if (starts_with(line->text.start, "Step "))
        process->compiling = strstr(line->text.start, ": calling compiler function")
                                 ? text_keep(process->context, line->id)
                                 : NULL;
    if (frame && is_start && !frame->function) {
        frame->function = text_keep(processes->log->context, text_between(traced, "", " "));
        frame->location = text_keep(processes->log->context, text_between(traced, " ", "\n"));
    }
}

static void note_gap(DynamoReader *reader, const char *where)
{
    Log *log = reader->trace.processes.log;
    context_note(log->context, &log->gaps, "%s %s in the middle of a message", log->name, where);
}

static void close_traceback(DynamoReader *reader, int writer, bool is_last)
{
    if (writer < reader->tracebacks.count && reader->tracebacks.items[writer].is_open)
        traceback_close(&reader->tracebacks.items[writer], &reader->trace.processes, writer,
                        is_last);
}

/* A line that may be the program's own. */
static void read_output(DynamoReader *reader, const LogLine *line)
{
    vec_extend(&reader->tracebacks, line->writer + 1);
    Traceback *traceback = &reader->tracebacks.items[line->writer];
    const Message *message = &reader->messages.items[line->writer];
    bool may_quote = (message->kind == MESSAGE_BREAK || message->kind == MESSAGE_SUPPRESSED) &&
                     !message->prefixes_repeat;
    Slice warning = break_warning_in(line->text);
    if (warning.length)
        break_keep_warning(processes_find(&reader->trace.processes, line->writer), warning);
    traceback_take_line(traceback, &reader->trace.processes, line, may_quote);
    /* An error comes after the messages that lead up to it. */
    if (traceback->has_error && !traceback->is_logged && message->kind != MESSAGE_RECOMPILE_ERROR)
        close_message(reader, line->writer);
}

static void read_line(void *state, const LogLine *line)
{
    DynamoReader *reader = state;
    if (line->is_trace)
        return;
    bool is_torchs = line->id.length || line->channel.length;
    if (is_torchs)
        close_traceback(reader, line->writer, false);
    if (line->id.length)
        read_id(reader, line);
    Slice channel = line->channel;
    bool is_recompile = text_take(&channel, "recompiles");
    bool is_ours = is_recompile || !channel.length || slice_is(channel, "graph_breaks");
    const char *start = NULL;
    /* Under a known prefix, an indented line can only go on with a message. */
    bool may_start = is_ours && !(line->level && *line->text.start == ' ');
    MessageKind kind = may_start ? message_starting(line->text, &start) : MESSAGE_NONE;
    vec_extend(&reader->messages, line->writer + 1);
    Message *message = &reader->messages.items[line->writer];
    if (kind != MESSAGE_NONE && kind != MESSAGE_RECOMPILE_ERROR)
        close_traceback(reader, line->writer, false);
    /* There it only leads up to a break that the backend caused. */
    if (kind == MESSAGE_SUPPRESSED && line->channel.length)
        close_message(reader, line->writer);
    else if (kind != MESSAGE_NONE)
        open_message(reader, line, kind, start);
    else if (!message->kind && is_recompile && !may_start)
        note_gap(reader, "starts");
    else if (message->kind && !continue_message(message, line, is_ours))
        close_message(reader, line->writer);
    if (!line->level || (!is_torchs && !message->kind))
        read_output(reader, line);
}

/* These channels log something at each compilation, even on a cache hit. */
static bool has_steady_channel(const Log *log)
{
    static const char *const channels[] = {"guards",        "graph_code",  "graph",
                                           "bytecode",      "graph_sizes", "trace_source",
                                           "trace_bytecode"};
    for (int i = 0; i < COUNT_OF(channels); i++) {
        if (log_has_channel(log, channels[i]))
            return true;
    }
    return false;
}

static void end(void *state)
{
    DynamoReader *reader = state;
    Log *log = reader->trace.processes.log;
    for (int i = 0; i < reader->messages.count; i++) {
        if (lacks_reasons(&reader->messages.items[i]))
            note_gap(reader, "ends");
        close_message(reader, i);
        close_traceback(reader, i, true);
    }
    dynamo_trace_finish(&reader->trace);
    log->shows_every_compile |= has_steady_channel(log);
    processes_finish(&reader->trace.processes);
    vec_free(&reader->messages);
    vec_free(&reader->tracebacks);
    free(reader);
}

static LogMatch recognise(const char *name, Slice start)
{
    static const char *const marks[] = {"Recompiling function ",
                                        "torch._dynamo hit config",
                                        "] [__",
                                        "] [0/0] ",
                                        "\"frame_compile_id\"",
                                        "] {\"str\": [",
                                        "WON'T CONVERT ",
                                        "Graph Break Count: ",
                                        "<FrameSummary file ",
                                        "\n Break reasons:",
                                        NULL};
    static const char *const words[] = {"Graph break", "torch._dynamo.", "torch._inductor.exc.",
                                        "torch/_dynamo/utils.py:", NULL};
    (void)name;
    if (log_has_mark(start, marks) || traceback_is_in(start) || break_warning_in(start).length)
        return MATCH_LOG;
    return log_has_mark(start, words) ? MATCH_MENTION : MATCH_NONE;
}

const LogReader dynamo_reader = {recognise, begin, read_line, end, dynamo_trace_handlers};
