/* The reader of Dynamo's logs. It gathers each process's lines into messages, since ranks that
 * share a terminal interleave, and passes a trace's records on. */
#include "analysis/logs/dynamo_message.h"
#include "analysis/logs/trace.h"

/* Without prefixes nothing marks a message's end, so enough plain lines in a row do. */
enum { MESSAGE_LIMIT_BYTES = 1 << 20, STRAY_LINE_LIMIT = 50 };

typedef struct {
    MessageKind kind;
    char level;
    bool prefixes_repeat; /* so a line without one is the program's own output */
    int stray_lines;
    Buffer id, text;
    Buffer margin; /* what stood before its first line: a prefix of an unknown form, or an indent */
} Message;

typedef struct {
    Processes processes;
    Trace trace;
    VEC(Message) messages; /* for each process, the one that is open */
    int latest;            /* the process that last began one; or -1 */
} DynamoReader;

static void *begin(Log *log)
{
    if (!(log->wanted & (LOG_COMPILATIONS | LOG_INPUTS)))
        return NULL;
    DynamoReader *reader = NEW(DynamoReader, 1);
    reader->processes.log = log;
    reader->trace.processes = &reader->processes;
    reader->latest = -1;
    return reader;
}

static Slice contents(const Buffer *buffer)
{
    return (Slice){buffer_text(buffer), buffer->length};
}

static void close_message(DynamoReader *reader, int place)
{
    Message *message = &reader->messages.items[place];
    message_read(&reader->processes, reader->processes.all.items[place], message->kind,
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
    int place = processes_find(&reader->processes, line->rank, line->process, true);
    if (place < 0)
        return;
    vec_extend(&reader->messages, place + 1);
    close_message(reader, place);
    reader->latest = place;
    Message *message = &reader->messages.items[place];
    bool is_advice = kind == MESSAGE_BREAK && line->level == 'W' && !line->channel.length;
    *message = (Message){is_advice ? MESSAGE_BREAK_WARNING : kind, line->level};
    Slice margin = slice_between(line->text.start, start);
    Slice id = line->id.length ? line->id : id_in_margin(margin);
    buffer_append(&message->id, id.start, id.length);
    buffer_append(&message->margin, margin.start, margin.length);
    append_line(message, slice_between(start, slice_end(line->text)));
}

/* Margins are alike but for their digits, which may be a time. */
static Slice without_margin(Slice text, Slice margin)
{
    for (size_t i = 0; i < margin.length; i++) {
        if (i == text.length)
            return (Slice){slice_end(text), 0};
        if (text.start[i] != margin.start[i] &&
            !(is_digit(text.start[i]) && is_digit(margin.start[i])))
            return text;
    }
    return (Slice){text.start + margin.length, text.length - margin.length};
}

/* False if the line shows that the message is over. */
static bool continue_message(Message *message, const LogLine *line)
{
    if (line->level) {
        bool has_its_id =
            line->id.length ? slice_is(line->id, buffer_text(&message->id)) : !message->id.length;
        if (line->level != message->level || !has_its_id)
            return false;
        message->prefixes_repeat = true;
    } else if (message->prefixes_repeat) {
        return true;
    }
    Slice text = without_margin(line->text, contents(&message->margin));
    append_line(message, text);
    bool is_plain = text.length && *text.start != ' ' && *text.start != '-' &&
                    !starts_with(text.start, "guard ");
    message->stray_lines = is_plain ? message->stray_lines + 1 : 0;
    return message->stray_lines < STRAY_LINE_LIMIT;
}

static void read_line(void *state, const LogLine *line)
{
    DynamoReader *reader = state;
    if (trace_line(&reader->trace, line))
        return;
    Slice channel = line->channel;
    bool is_ours =
        !channel.length || text_take(&channel, "recompiles") || slice_is(channel, "graph_breaks");
    const char *start = NULL;
    /* Under a known prefix, an indented line can only go on with a message. */
    bool may_start = is_ours && !(line->level && *line->text.start == ' ');
    MessageKind kind = may_start ? message_starting(line->text, &start) : MESSAGE_NONE;
    if (kind != MESSAGE_NONE) {
        open_message(reader, line, kind, start);
        return;
    }
    int place = line->level || line->rank >= 0
                    ? processes_find(&reader->processes, line->rank, line->process, false)
                    : reader->latest;
    if (place < 0 || place >= reader->messages.count || !reader->messages.items[place].kind)
        return;
    if (!is_ours || !continue_message(&reader->messages.items[place], line))
        close_message(reader, place);
}

static void end(void *state)
{
    DynamoReader *reader = state;
    for (int i = 0; i < reader->messages.count; i++)
        close_message(reader, i);
    trace_finish(&reader->trace);
    processes_finish(&reader->processes);
    vec_free(&reader->messages);
    free(reader);
}

const LogReader dynamo_reader = {begin, read_line, end};
