#include "analysis/logs/tracebacks.h"

#include "analysis/logs/error_text.h"

enum { TEXT_LIMIT = 256 << 10, LINES_AFTER_ERROR = 400, LINES_OF_A_WRAPPER = 2 };

static const char header[] = "Traceback (most recent call last)";

void traceback_close(Traceback *traceback, Processes *processes, int writer, bool is_last)
{
    Log *log = processes->log;
    if (traceback->has_error && !traceback->is_logged) {
        map_insert(&log->channels, "traceback", strlen("traceback"));
        error_read(processes_find(processes, writer),
                   (Slice){buffer_text(&traceback->text), traceback->text.length},
                   (LoggedFailure){.fate = traceback->is_nameless ? FATE_RAISED : FATE_STOPPED});
    } else if (is_last && traceback->other && !traceback->is_logged) {
        context_note(log->context, &log->gaps, "%s ends in an error that is not the compiler's: %s",
                     log->name, traceback->other);
    }
    buffer_free(&traceback->text);
    buffer_free(&traceback->margin);
    *traceback = (Traceback){0};
}

static Slice unmargined(const Traceback *traceback, Slice text)
{
    return text_without_margin(text,
                               (Slice){buffer_text(&traceback->margin), traceback->margin.length});
}

static void set_margin(Traceback *traceback, Slice text, const char *end)
{
    buffer_truncate(&traceback->margin, 0);
    buffer_append(&traceback->margin, text.start, (size_t)(end - text.start));
}

/* A name with its module is known wherever it stands, unless it is in a line of code. What comes
 * before it is a margin, as pytest's "E   " is. */
static const char *find_qualified(Slice text)
{
    static const char *const modules[] = {"torch._dynamo.exc.", "torch._inductor.exc.",
                                          "torch.fx.experimental.symbolic_shapes."};
    static const char *const code[] = {"# ", "except ", "raise ", "\"", "Reason: ", NULL};
    const char *first = strstr(text.start, "torch.");
    for (int i = 0; first && i < COUNT_OF(modules); i++) {
        const char *start = strstr(first, modules[i]);
        if (start && error_name_in(slice_between(start, slice_end(text))).length &&
            !log_has_mark(slice_between(text.start, start), code))
            return start;
    }
    return NULL;
}

static void take_error(Traceback *traceback, Context *context, Slice name, Slice text)
{
    if (error_is_the_compilers(name, text) || traceback->passes_compiler ||
        (slice_is(name, "Unsupported") && strstr(buffer_text(&traceback->text), "_dynamo")) ||
        (slice_is(name, "UserError") && strstr(buffer_text(&traceback->text), "_dynamo")))
        traceback->has_error = true;
    else
        traceback->other = text_keep(context, name);
    traceback->is_due = traceback->is_linked = false;
    traceback->lines = 0;
}

static void take_frame(Traceback *traceback, const FrameText *frame)
{
    traceback->passes_compiler |= error_passes_compiler(frame->file);
    if (traceback->awaits_frame && !slice_find(frame->file, "_dynamo") &&
        !slice_find(frame->file, "_inductor"))
        traceback->is_logged = false;
    traceback->awaits_frame = false;
}

static bool links(Slice text)
{
    return text_take(&text, "The above exception was the direct cause") ||
           text_take(&text, "During handling of the above exception") ||
           strstr(text.start, "An exception occurred in a subprocess");
}

/* pytest starts each test with a rule, and repeats its error in the summary. */
static bool is_pytests(Slice text)
{
    return text_take(&text, "____") || text_take(&text, "====") || text_take(&text, "FAILED ");
}

static void take_line(Traceback *traceback, Processes *processes, const LogLine *line,
                      bool in_message)
{
    Log *log = processes->log;
    Slice text = unmargined(traceback, line->text);
    const char *start = strstr(line->text.start, header);
    const char *error = start ? NULL : find_qualified(line->text);
    bool is_another = error && !traceback->is_due && traceback->lines > LINES_OF_A_WRAPPER;
    if (traceback->is_open &&
        (((start || is_another) && !traceback->is_linked) || is_pytests(text)))
        traceback_close(traceback, processes, line->writer, false);
    if (is_pytests(text) && (!error || log_has_channel(log, "traceback")))
        return;
    bool is_due = traceback->is_due || !traceback->is_open;
    if (start || (error && is_due)) {
        set_margin(traceback, line->text, start ? start : error);
        text = slice_between(start ? start : error, slice_end(line->text));
    }
    if (start) {
        traceback->is_logged = in_message;
        traceback->awaits_frame = true;
    }
    FrameText frame;
    /* Most of a log is the program's own output, so that is passed over quickly. */
    bool may_be_frame = traceback->is_open || strstr(text.start, ".py");
    bool is_frame = is_due && may_be_frame && python_frame_at(text, (Slice){0}, &frame);
    Slice name = is_due ? error_name_in(text) : (Slice){0};
    if (!traceback->is_open && !start && !is_frame &&
        !(name.length && error_is_the_compilers(name, text)))
        return;
    traceback->is_due = is_due || start;
    traceback->is_open = true;
    if (is_frame)
        take_frame(traceback, &frame);
    if (name.length)
        take_error(traceback, log->context, name, text);
    if (links(text))
        traceback->is_linked = traceback->is_due = true;
    if (traceback->text.length > TEXT_LIMIT && !traceback->has_error)
        buffer_truncate(&traceback->text, 0);
    buffer_append(&traceback->text, text.start, MIN(text.length, TEXT_LIMIT / 16));
    buffer_putc(&traceback->text, '\n');
    traceback->lines += !traceback->is_due;
    if (traceback->lines > LINES_AFTER_ERROR || traceback->text.length > 2 * TEXT_LIMIT)
        traceback_close(traceback, processes, line->writer, false);
}

/* A program that catches the error often prints its message alone: backend='inductor' raised: */
static const char *find_nameless(Slice line)
{
    const char *start = slice_find(line, "backend='");
    Slice rest = start ? slice_between(start + strlen("backend='"), slice_end(line)) : (Slice){0};
    const char *close = slice_find(rest, "'");
    return close && starts_with(close, "' raised:") && !slice_find(line, "BackendCompilerFailed")
               ? start
               : NULL;
}

void traceback_take_line(Traceback *traceback, Processes *processes, const LogLine *line,
                         bool in_message)
{
    const char *message = in_message ? NULL : find_nameless(line->text);
    if (!message) {
        take_line(traceback, processes, line, in_message);
        return;
    }
    Buffer text = {0};
    buffer_append(&text, line->text.start, (size_t)(message - line->text.start));
    buffer_puts(&text, "torch._dynamo.exc.BackendCompilerFailed: ");
    buffer_append(&text, message, (size_t)(slice_end(line->text) - message));
    LogLine named = *line;
    named.text = (Slice){buffer_text(&text), text.length};
    take_line(traceback, processes, &named, false);
    traceback->is_nameless = traceback->is_open;
    buffer_free(&text);
}

static bool has_error_line(Slice text)
{
    for (Slice line; text_take_line(&text, &line);) {
        Slice name = error_name_in(line);
        if ((name.length && name.length < line.length && error_is_the_compilers(name, line)) ||
            find_nameless(line))
            return true;
    }
    return false;
}

bool traceback_is_in(Slice start)
{
    static const char *const compiler[] = {"_dynamo", "_inductor", "torch.compile", NULL};
    static const char *const errors[] = {"BackendCompilerFailed: ",
                                         "InductorError: ",
                                         "TorchRuntimeError: ",
                                         "ConstraintViolationError: ",
                                         "GuardOnDataDependentSymNode: ",
                                         "\nfrom user code:",
                                         NULL};
    return log_has_mark(start, errors) || has_error_line(start) ||
           (slice_find(start, header) && log_has_mark(start, compiler));
}
