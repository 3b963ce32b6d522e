/* The frames of a printed stack, as Python, IPython, pytest and torch._dynamo.explain write them.
 */
#include "analysis/logs/python_text.h"

enum { LINES_QUOTED = 16 };

/* Takes FILE and the number after it off the line, given what stands between the two. */
static bool take_place(Slice *line, const char *between, FrameText *frame)
{
    const char *end = slice_find(*line, between);
    if (!end)
        return false;
    /* In "net.py:12" the ending belongs to the file. */
    frame->file = slice_between(line->start, *between == '.' ? end + strlen(".py") : end);
    *line = slice_between(end + strlen(between), slice_end(*line));
    return (frame->line = text_take_number(line)) >= 0;
}

/* IPython quotes several lines, and points at one: ---> 12 y = f(x) */
static void read_arrow(Slice below, FrameText *frame)
{
    Slice line;
    for (int i = 0; i < LINES_QUOTED && text_take_line(&below, &line) && line.length; i++) {
        while (text_take(&line, "-")) {
        }
        int number = text_take(&line, "> ") ? text_take_number(&line) : -1;
        if (number >= 0) {
            frame->line = number;
            frame->code = line;
            return;
        }
    }
}

static bool read_ipython(Slice line, Slice below, FrameText *frame)
{
    Slice older = line;
    bool is_frame = text_take(&line, "Cell ")
                        ? take_place(&line, ", line ", frame)
                        : text_take(&line, "File ") && take_place(&line, ".py:", frame);
    if (is_frame && text_take(&line, ", in ")) {
        frame->function = text_between(line, "", "(");
    } else if (!is_frame) { /* net.py in forward(x), with the number only at the arrow */
        *frame = (FrameText){text_between(older, "", " "), text_between(older, " in ", "(")};
        if (!frame->function.length ||
            frame->function.start != slice_end(frame->file) + strlen(" in ") ||
            slice_end(older)[-1] != ')' ||
            !(slice_find(frame->file, ".py") || text_take(&older, "<ipython-input")))
            return false;
    }
    read_arrow(below, frame);
    return true;
}

/* net.py:12: in forward */
static bool read_pytest(Slice line, FrameText *frame)
{
    if (!take_place(&line, ".py:", frame) || slice_find(frame->file, " ") || !text_take(&line, ":"))
        return false;
    bool has_function = text_take(&line, " in ");
    frame->function = line;
    return has_function || !line.length;
}

static void read_code(Slice below, FrameText *frame)
{
    Slice next;
    if (!text_take_line(&below, &next) || !(text_take(&next, " ") || text_take(&next, "\t")))
        return;
    next = slice_trim(next);
    if (!text_take(&next, "File \""))
        frame->code = next;
}

bool python_frame_at(Slice line, Slice below, FrameText *frame)
{
    *frame = (FrameText){.function = {"", 0}};
    if (!line.length || !(line = slice_trim(line)).length)
        return false;
    if (text_take(&line, "<FrameSummary file ")) {
        bool is_frame = take_place(&line, ", line ", frame) && text_take(&line, " in ");
        frame->function = text_between(line, "", ">");
        frame->function.length += frame->function.length < line.length && *line.start == '<';
        return is_frame;
    }
    if (text_take(&line, "File \"")) {
        if (!take_place(&line, "\", line ", frame))
            return false;
        frame->function = text_take(&line, ", in ") ? line : frame->function;
    } else if (!read_pytest(line, frame)) {
        *frame = (FrameText){.function = {"", 0}};
        return read_ipython(line, below, frame);
    }
    read_code(below, frame);
    return true;
}

StackFrame python_keep_frame(Context *context, FrameText frame)
{
    const char *file = text_keep(context, frame.file);
    if (!file)
        return (StackFrame){0};
    return (StackFrame){context_printf(context, "%s:%d", file, frame.line),
                        text_keep(context, frame.function), text_keep(context, frame.code)};
}

bool python_is_runtime(Slice path)
{
    return python_is_library(path) &&
           (!slice_find(path, "-packages") || slice_find(path, "-packages/torch/") ||
            slice_find(path, "-packages\\torch\\"));
}

Stack python_read_stack(Context *context, Slice text)
{
    FrameText frame, innermost = {0}, own = {0}, site = {0}, outermost = {0};
    for (Slice line; text_take_line(&text, &line);) {
        if (innermost.file.start && slice_find(line, "Traceback (most recent"))
            break;
        if (!python_frame_at(line, text, &frame))
            continue;
        innermost = frame;
        outermost = outermost.file.start ? outermost : frame;
        own = python_is_library(frame.file) ? own : frame;
        site = python_is_runtime(frame.file) ? site : frame;
    }
    return (Stack){python_keep_frame(context, innermost), python_keep_frame(context, own),
                   python_keep_frame(context, site), python_keep_frame(context, outermost)};
}
