/* Finds the graphs in any log, and cuts out the text of those that are wanted. */
#include "analysis/logs/artifacts.h"
#include "analysis/logs/jit.h"
#include "analysis/logs/trace.h"
#include "ir/text/json.h"

/* Writers interleave, so each has a graph in hand. */
typedef struct {
    int graph;  /* that is being read, counting from 1; or 0 */
    char level; /* of its lines' prefix */
    bool kept, has_returned;
    int artifact; /* that its text is for, or -1 */
    int column;
    int64_t last_line;
    Buffer text;
    Buffer heading; /* the last line that could be a title, or a trace's envelope */
} Stream;

typedef struct {
    Log *log;
    VEC(Stream) streams; /* by writer */
    int64_t unindented;  /* the first line of a TorchScript graph to have lost its indent; or 0 */
} Finder;

static void *begin(Log *log)
{
    if (!(log->wanted & (LOG_GRAPHS | LOG_STEPS | LOG_COMPILATIONS)))
        return NULL;
    Finder *finder = NEW(Finder, 1);
    finder->log = log;
    return finder;
}

static void close_graph(Log *log, Stream *stream)
{
    if (stream->graph && stream->kept) {
        LoggedGraph *graph = &log->graphs.items[stream->graph - 1];
        graph->text = source_excerpt(log->context, graph->file, &stream->text, graph->line,
                                     stream->column + 1);
    }
    if (stream->graph)
        artifacts_close(log, stream->artifact,
                        (Slice){buffer_text(&stream->text), stream->text.length});
    buffer_truncate(&stream->text, 0);
    stream->graph = 0;
}

/* Lines that came in between stay as blank ones, so that the rest keep their numbers. */
static void keep_line(Stream *stream, const LogLine *line, Slice text)
{
    if (!stream->kept && (stream->artifact < 0 || stream->text.length >= ARTIFACT_SIZE_LIMIT))
        return;
    buffer_repeat(&stream->text, '\n', (int)(line->number - stream->last_line - 1));
    buffer_append(&stream->text, text.start, text.length);
    buffer_putc(&stream->text, '\n');
    stream->last_line = line->number;
}

static const char *printable(Context *context, Slice text)
{
    Buffer out = {0};
    buffer_printable(&out, text.start, text.length);
    return context_take(context, &out);
}

static void name_from_envelope(Context *context, const char *text, int resets, LoggedGraph *graph)
{
    cJSON *envelope = cJSON_Parse(text);
    const cJSON *kind = envelope ? envelope->child : NULL;
    const char *name = json_string(kind, "name");
    graph->title = printable(context, slice_of(name ? name : kind ? kind->string : ""));
    const char *id = trace_record_id(context, envelope, resets);
    int rank = trace_int(envelope, "rank");
    graph->id = id ? id : graph->id;
    graph->rank = rank >= 0 ? rank : graph->rank;
    cJSON_Delete(envelope);
}

static const char *plain_title(Context *context, const char *heading)
{
    Slice title = slice_of(heading + strspn(heading, " ="));
    while (title.length && strchr(" =:", title.start[title.length - 1]))
        title.length--;
    /* The number is followed by a UUID that changes with every run. */
    size_t stem = strlen("__compiled_fn_");
    if (starts_with(title.start, "__compiled_fn_"))
        title.length = stem + strspn(title.start + stem, "0123456789");
    return printable(context, title);
}

static void open_graph(Log *log, Stream *stream, const LogLine *line, const char *start)
{
    Context *context = log->context;
    const char *heading = buffer_text(&stream->heading);
    LoggedGraph graph = {
        .line = line->number, .file = log->file, .rank = line->rank, .writer = line->writer};
    graph.channel = printable(context, line->channel.length ? line->channel : slice_of(""));
    graph.is_jit = line->level == 'J';
    if (line->id.length)
        graph.id = printable(context, line->id);
    if (starts_with(heading, "{\""))
        name_from_envelope(context, heading, line->resets, &graph);
    else
        graph.title = plain_title(context, heading);
    vec_push(&log->graphs, graph);
    buffer_truncate(&stream->heading, 0);
    stream->graph = log->graphs.count;
    stream->level = line->level;
    stream->has_returned = false;
    stream->column = line->column + (*line->text.start == '\t');
    stream->last_line = line->number - 1;
    stream->kept = stream->graph == log->wanted_graph || jit_needs_text(log, &graph);
    stream->artifact = artifacts_open_graph(log, &graph, stream->graph, line->time);
    /* What stands before it on the line gives way to spaces, which keep the columns true. */
    if (stream->kept)
        buffer_repeat(&stream->text, ' ',
                      (int)(start - line->text.start) - (*line->text.start == '\t'));
    keep_line(stream, line, slice_between(start, slice_end(line->text)));
}

static void set_heading(Stream *stream, Slice text)
{
    buffer_truncate(&stream->heading, 0);
    buffer_append(&stream->heading, text.start, text.length);
}

/* One of PyTorch's titles has no line break after it. */
static void seek_torchscript(Log *log, Stream *stream, const LogLine *line)
{
    const char *text = line->text.start;
    const char *start = starts_with(text, "After ") ? strstr(text, "graph(") : NULL;
    if (start)
        set_heading(stream, slice_between(text, start));
    if (start || starts_with(text, "graph("))
        open_graph(log, stream, line, start ? start : text);
    else if (line->text.length)
        set_heading(stream, line->text);
}

static const char *find_module(Slice text)
{
    const char *end = slice_end(text) - MIN(text.length, strlen("(torch.nn.Module):"));
    const char *start = starts_with(end, "(torch.nn.Module):") ? slice_find(text, "class ") : NULL;
    /* A script that reproduces a compilation repeats its graph, without the types. */
    return start && !starts_with(start, "class Repro(") ? start : NULL;
}

static void seek_fx(Log *log, Stream *stream, const LogLine *line, Slice text)
{
    const char *start = slice_is(text, "graph():") ? text.start : find_module(text);
    if (start)
        open_graph(log, stream, line, start);
    else if (starts_with(text.start + strspn(text.start, " "), "===== ") ||
             (line->level && starts_with(text.start, "{\"")))
        set_heading(stream, text);
}

static bool continues(const Log *log, const Stream *stream, const LogLine *line, Slice text)
{
    if (line->level != stream->level || line->number <= stream->last_line ||
        !slice_is(line->channel.length ? line->channel : slice_of(""),
                  log->graphs.items[stream->graph - 1].channel))
        return false;
    return !text.length || starts_with(text.start, "  ") ||
           (line->level == 'J' && starts_with(text.start, "with "));
}

static bool has_lost_indent(const Stream *stream, const LogLine *line)
{
    return stream->graph && stream->level == 'J' && line->level == 'J' && !stream->has_returned &&
           (*line->text.start == '\t' || *line->text.start == '%');
}

static void take_line(void *state, const LogLine *line)
{
    Finder *finder = state;
    Log *log = finder->log;
    if (line->level != 'J' && !(log->wanted & LOG_GRAPHS))
        return;
    vec_extend(&finder->streams, line->writer + 1);
    Stream *stream = &finder->streams.items[line->writer];
    Slice text =
        slice_between(line->text.start + (*line->text.start == '\t'), slice_end(line->text));
    if (stream->graph && stream->level && !line->level && !find_module(text))
        return; /* the program's own output */
    if (stream->graph && continues(log, stream, line, text)) {
        keep_line(stream, line, text);
        if (line->level == 'J' && text.length)
            stream->has_returned = starts_with(text.start, "  return (");
        return;
    }
    if (!finder->unindented && has_lost_indent(stream, line))
        finder->unindented = line->number;
    close_graph(log, stream);
    if (line->level == 'J')
        seek_torchscript(log, stream, line);
    else
        seek_fx(log, stream, line, text);
}

static void end(void *state)
{
    Finder *finder = state;
    FOR_EACH (stream, &finder->streams) {
        if (stream->graph && stream->level == 'J' && !stream->has_returned)
            context_note(finder->log->context, &finder->log->gaps,
                         "%s ends in the middle of a graph", finder->log->name);
        close_graph(finder->log, stream);
        buffer_free(&stream->text);
        buffer_free(&stream->heading);
    }
    if (finder->log->wanted & (LOG_STEPS | LOG_COMPILATIONS) && !finder->log->run.plans.count)
        jit_rebuild_plans(finder->log);
    /* One graph alone is a paste, which the graph's own reader makes the best of. */
    if (finder->unindented && finder->log->graphs.count > 1)
        finder->log->damage = context_printf(
            finder->log->context,
            "the indents of its graphs were squeezed or turned to tabs, as at line %lld; give the "
            "file as PyTorch wrote it",
            (long long)finder->unindented);
    vec_free(&finder->streams);
    free(finder);
}

/* A TorchScript graph under a prefix is no log. */
static LogMatch recognise(const char *name, Slice start)
{
    static const char *const marks[] = {
        "graph_executor_impl.cpp:", " graph_executor.cpp:", " tensorexpr_fuser.cpp:", NULL};
    (void)name;
    return log_has_mark(start, marks) ? MATCH_GRAPHS : MATCH_NONE;
}

const LogReader graphs_reader = {recognise, begin, take_line, end};
