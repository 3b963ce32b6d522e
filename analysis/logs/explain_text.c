#include "analysis/logs/explain_text.h"

#include "analysis/logs/break_text.h"

static const char count_mark[] = "Graph Break Count: ", reason_mark[] = "Break Reason ",
                  list_mark[] = "Dynamo produced ", repr_mark[] = "GraphCompileReason(reason=";

const char *explain_starting(Slice line)
{
    static const char *const numbered[] = {count_mark, reason_mark, list_mark};
    for (int i = 0; i < COUNT_OF(numbered); i++) {
        const char *start = strstr(line.start, numbered[i]);
        if (start && is_digit(start[strlen(numbered[i])]))
            return start;
    }
    /* A verbose log has one of these for every graph, and tells of the breaks elsewhere. */
    const char *start = strstr(line.start, repr_mark);
    return start && !strstr(line.start, "COMPILING GRAPH due to") ? start : NULL;
}

static void add(Process *process, Slice words, Slice frames)
{
    Stack stack = python_read_stack(process->context, frames);
    if (stack.innermost.location)
        break_read(process, NULL, words, stack, 1);
}

/* 1. generic_jump TensorVariable(), then its frames */
static void read_list(Process *process, Slice text)
{
    for (Slice line; text_take_line(&text, &line);) {
        if (text_take_number(&line) >= 0 && text_take(&line, ". "))
            add(process, line, text_between(text, "", "\n\n"));
    }
}

/* With its line breaks put back, and a line for each frame, it reads as the summary does. */
static void read_repr(Process *process, Slice text)
{
    Buffer lines = {0};
    while (text.length) {
        if (text_take(&text, "\\n"))
            buffer_putc(&lines, '\n');
        else if (text_take(&text, "<FrameSummary "))
            buffer_puts(&lines, "\n<FrameSummary ");
        else
            text.length--, buffer_putc(&lines, *text.start++);
    }
    for (const char *at = buffer_text(&lines); (at = strstr(at, repr_mark)); at++) {
        Slice reason = text_between(slice_of(at), repr_mark, "graph_break=");
        Slice words = text_between(reason, "", ", user_stack=");
        if (words.length > 2 && !starts_with(slice_end(reason), "graph_break=False"))
            add(process, (Slice){words.start + 1, words.length - 2},
                slice_between(slice_end(words), slice_end(reason)));
    }
    buffer_free(&lines);
}

void explain_read(Process *process, Slice text)
{
    Log *log = process->all->log;
    map_insert(&log->channels, "explain", strlen("explain"));
    if (text_take(&text, count_mark)) {
        int count = text_take_number(&text);
        log->explained_breaks = MAX(log->explained_breaks, count);
    } else if (text_take(&text, reason_mark)) {
        add(process, text_between(text, "\n", "User Stack:"),
            text_between(text_between(text, "User Stack:", "Ops per Graph:"), "", "Out Guards:"));
    } else if (text_take(&text, list_mark)) {
        read_list(process, text);
    } else {
        read_repr(process, text);
    }
}
