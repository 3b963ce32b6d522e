/* Finds Python's tracebacks among a program's own output, as the interpreter, IPython and pytest
 * print them. Nothing marks the end of one, so each is held until something else begins. */
#pragma once

#include "analysis/logs/process.h"

/* That of one writer. Zeroed, it is ready. */
typedef struct {
    Buffer text, margin;
    bool is_open;
    bool is_due;          /* its exception is still to come */
    bool is_linked;       /* the next is part of the same chain */
    bool passes_compiler; /* one of its frames is the compiler's */
    bool has_error;       /* of the compiler's */
    bool is_logged;       /* it belongs to a message of Dynamo's, and was never raised */
    bool is_nameless;     /* the program printed its message, and so may have caught it */
    bool awaits_frame;    /* the first, which shows whether it is */
    int lines;            /* since its latest exception */
    const char *other;    /* the name of that, if it is none of the compiler's */
} Traceback;

/* `in_message` is whether Dynamo may be quoting it. */
void traceback_take_line(Traceback *traceback, Processes *processes, const LogLine *line,
                         bool in_message);
/* `is_last` is whether the log ends here. */
void traceback_close(Traceback *traceback, Processes *processes, int writer, bool is_last);
/* Whether the start of a file has a traceback that may be the compiler's. */
bool traceback_is_in(Slice start);
