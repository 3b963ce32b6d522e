#include "analysis/logs/lines.h"

#include "analysis/logs/label.h"
#include "ir/file.h"
#include "ir/foreign.h"
#include "ir/unpack.h"

enum { WINDOW_SIZE = 1 << 20 };

/* The window then starts again, with the text that was inside. */
static bool unwrap(LogLines *lines, const char *path, Diagnostic *diagnostic)
{
    if (!(lines->unwrapper = unwrap_begin(lines->file, log_lines_peek(lines))))
        return true;
    buffer_free(&lines->window);
    Slice start = log_lines_peek(lines);
    if (start.start[strspn(start.start, "\n")] || !lines->ended)
        return true;
    return diagnose(
        diagnostic, "%s: %s", path_shown(path),
        unwrap_has_lost(lines->unwrapper)
            ? "its JSON is cut short or damaged"
            : "no output is saved in it; for a notebook, run the cells and save it again");
}

bool log_lines_open(LogLines *lines, FILE *file, const char *path, Diagnostic *diagnostic)
{
    *lines = (LogLines){file};
    Slice start = log_lines_peek(lines);
    if (ferror(file))
        return unpack_diagnose(path, diagnostic);
    const char *foreign = foreign_describe(start.start, start.length);
    return foreign ? diagnose(diagnostic, "%s: %s", path_shown(path), foreign)
                   : unwrap(lines, path, diagnostic);
}

void log_lines_close(LogLines *lines)
{
    if (lines->file)
        (void)fclose(lines->file);
    unwrap_free(lines->unwrapper);
    buffer_free(&lines->window);
    buffer_free(&lines->label);
    *lines = (LogLines){0};
}

/* Reads on, after the first `kept` bytes of the window. */
static void extend(LogLines *lines, size_t kept)
{
    Buffer *window = &lines->window;
    if (!window->data || window->capacity <= kept + WINDOW_SIZE)
        window->data = memory_resize(window->data, window->capacity = kept * 2 + WINDOW_SIZE + 1);
    size_t got = lines->unwrapper ? unwrap_read(lines->unwrapper, window->data + kept, WINDOW_SIZE)
                                  : fread(window->data + kept, 1, WINDOW_SIZE, lines->file);
    window->data[window->length = kept + got] = '\0';
    lines->ended = got < WINDOW_SIZE;
}

/* Drops the lines that have been taken, and reads on. */
static void refill(LogLines *lines)
{
    Buffer *window = &lines->window;
    size_t kept = MIN(window->length - lines->next, LINE_SIZE_LIMIT);
    if (window->data)
        memmove(window->data, window->data + lines->next, kept);
    lines->next = 0;
    extend(lines, kept);
}

Slice log_lines_peek(LogLines *lines)
{
    if (!lines->window.data)
        refill(lines);
    return (Slice){lines->window.data, lines->window.length};
}

Slice log_lines_peek_all(LogLines *lines, size_t limit)
{
    while (!lines->ended && lines->window.length <= limit)
        extend(lines, lines->window.length);
    return log_lines_peek(lines);
}

static size_t strip_colours(char *text, size_t length)
{
    char *kept = memchr(text, '\033', length);
    for (const char *at = kept; kept && at < text + length; at++) {
        size_t code = at[0] == '\033' && at[1] == '[' ? strspn(at + 2, "0123456789;") : 0;
        if (at[0] == '\033' && at[1] == '[' && at[2 + code])
            at += 2 + code;
        else
            *kept++ = *at;
    }
    return kept ? (size_t)(kept - text) : length;
}

/* Text copied from a web page has no-break spaces. */
static size_t plain_spaces(char *text, size_t length)
{
    char *kept = memchr(text, '\xc2', length);
    for (const char *at = kept; kept && at < text + length;) {
        bool is_wide = space_width(at) == 2;
        *kept++ = (char)(is_wide ? ' ' : *at);
        at += 1 + is_wide;
    }
    return kept ? (size_t)(kept - text) : length;
}

/* In a pattern, 9 stands for a digit. */
static bool looks_like(const char *text, const char *pattern)
{
    for (; *pattern; pattern++, text++) {
        if (*pattern == '9' ? !is_digit(*text) : *pattern != *text)
            return false;
    }
    return true;
}

static int take_number(const char **at)
{
    int number = 0;
    for (; is_digit(**at); ++*at)
        number = number % 100000000 * 10 + (**at - '0');
    return number;
}

/* HH:MM:SS.ffffff */
static double take_time(const char **at)
{
    double seconds = 0, scale = 1;
    for (int i = 0; i < 3; i++, ++*at)
        seconds = seconds * 60 + take_number(at);
    for (; is_digit(**at); ++*at)
        seconds += (**at - '0') * (scale /= 10);
    return seconds;
}

static const char *take_id(const char *at, LogLine *line)
{
    size_t length = at[0] == ' ' && at[1] == '[' ? strspn(at + 2, "0123456789/!_-") : 0;
    if (!length || at[2 + length] != ']')
        return at;
    line->id = (Slice){at + 2, strcspn(at + 2, "_]")};
    return at + 3 + length;
}

/* From 2.3: V0612 09:15:02.114000 4711 torch/_dynamo/guards.py:900] [3/1] [__recompiles] */
static const char *take_glog_prefix(const char *at, LogLine *line)
{
    const char *end = looks_like(at + 1, "9999 99:99:99.9") ? strchr(at, ']') : NULL;
    if (!end)
        return NULL;
    line->level = *at;
    at += strlen("V0612 ");
    line->time = take_time(&at);
    at += strspn(at, " ");
    line->process = take_number(&at);
    at = take_id(end + 1, line);
    end = starts_with(at, " [__") ? strchr(at, ']') : NULL;
    if (end)
        line->channel = slice_between(at + strlen(" [__"), end);
    return end ? end + 1 : at;
}

bool log_line_has_cut_prefix(const LogLine *line)
{
    const char *text = line->text.start;
    return !line->level && looks_like(text, "V9999 99:99:99.999999 ");
}

/* A logger's name ends in its channel: torch._dynamo.guards.__recompiles */
static const char *take_logger(const char *at, LogLine *line)
{
    const char *end = at + strcspn(at, ": ");
    const char *channel = slice_find(slice_between(at, end), ".__");
    if (channel)
        line->channel = slice_between(channel + strlen(".__"), end);
    return end + (*end == ':');
}

static char level_named(const char *name)
{
    return *name == 'D' ? 'V' : *name;
}

/* 2.1 and 2.2: [2023-12-01 09:15:02,114] [3/1] torch._dynamo.guards.__recompiles: [DEBUG] */
static const char *take_dated_prefix(const char *at, LogLine *line)
{
    if (!looks_like(at, "[9999-99-99 99:99:99,999]"))
        return NULL;
    at += strlen("[2023-12-01 ");
    line->time = take_time(&at);
    at = take_id(at + 1, line);
    if (!starts_with(at, " torch"))
        return NULL;
    at = take_logger(at + 1, line);
    const char *end = starts_with(at, " [") ? strchr(at, ']') : NULL;
    line->level = end ? level_named(at + 2) : 'I';
    return end ? end + 1 : at;
}

/* [DUMP tensorexpr_fuser.cpp:077] */
static const char *take_jit_prefix(const char *at, LogLine *line)
{
    if (!starts_with(at, "[DUMP ") && !starts_with(at, "[UPDATE ") && !starts_with(at, "[DEBUG "))
        return NULL;
    const char *file = strchr(at, ' ') + 1, *dot = file + strcspn(file, ".] ");
    if (!starts_with(dot, ".cpp:") || !strchr(dot, ']'))
        return NULL;
    line->level = 'J';
    line->channel = slice_between(file, dot);
    return strchr(dot, ']') + 1;
}

/* TORCH_LOGS_FORMAT=short: DEBUG:torch._dynamo.guards.__recompiles: */
static const char *take_short_prefix(const char *at, LogLine *line)
{
    if (!starts_with(at, "DEBUG:torch.") && !starts_with(at, "INFO:torch.") &&
        !starts_with(at, "WARNING:torch."))
        return NULL;
    line->level = level_named(at);
    return take_logger(strchr(at, ':') + 1, line);
}

static const char *take_prefix_at(const char *at, LogLine *line)
{
    switch (*at) {
    case 'V':
    case 'E':
    case 'C':
        return take_glog_prefix(at, line);
    case 'I':
    case 'W':
    case 'D':
        return *at != 'D' && is_digit(at[1]) ? take_glog_prefix(at, line)
                                             : take_short_prefix(at, line);
    case '[':
        return is_digit(at[1]) ? take_dated_prefix(at, line) : take_jit_prefix(at, line);
    default:
        return NULL;
    }
}

/* [rank2]: Gives its end, or NULL. */
static const char *take_rank(const char *at, LogLine *line)
{
    if (!looks_like(at, "[rank9"))
        return NULL;
    at += strlen("[rank");
    line->rank = take_number(&at);
    return starts_with(at, "]:") ? at + strlen("]:") : NULL;
}

/* Launchers put their own words first, and a progress bar ends in no line break, so the prefix may
 * start anywhere. A trace's payload, which starts with a tab, has none. */
static void take_prefix(LogLine *line, Buffer *label)
{
    const char *start = line->text.start, *at = start, *end = NULL, *ranked = NULL;
    if (*start == '\t')
        return;
    while (!end && *(at += strcspn(at, "VIWECD["))) {
        end = take_prefix_at(at, line);
        if (!end && !ranked && *at == '[')
            ranked = take_rank(at, line);
        at += !end;
    }
    buffer_truncate(label, 0);
    if (end) {
        label_read_margin(slice_between(start, at), label);
        end += *end == ' ';
    } else {
        end = label_read_line(line->text, label);
        end = ranked ? MAX(ranked, end) : end;
    }
    line->text = slice_between(MIN(end, slice_end(line->text)), slice_end(line->text));
    line->label = (Slice){label->data, label->length};
}

bool log_lines_next(LogLines *lines, LogLine *line)
{
    Buffer *window = &lines->window;
    char *newline = NULL;
    while (!window->data ||
           (!(newline = memchr(window->data + lines->next, '\n', window->length - lines->next)) &&
            !lines->ended))
        refill(lines);
    char *start = window->data + lines->next;
    size_t length = newline ? (size_t)(newline - start) : window->length - lines->next;
    if (!newline && !length)
        return false;
    lines->next += length + (newline != NULL);
    start[length] = '\0';
    if (lines->number == 0 && starts_with(start, "\xef\xbb\xbf")) {
        start += 3;
        length -= 3;
    }
    length = plain_spaces(start, strip_colours(start, length));
    /* A first tab stays, as it marks a trace's payload. */
    while (length > (*start == '\t') && strchr(" \t\r", start[length - 1]))
        length--;
    start[length] = '\0';
    *line =
        (LogLine){{start, length}, .rank = -1, .number = ++lines->number, .is_unended = !newline};
    take_prefix(line, &lines->label);
    line->column = (int)(line->text.start - start);
    return true;
}
