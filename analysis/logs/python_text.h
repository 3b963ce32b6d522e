/* The pieces of Python that Dynamo's messages quote: stacks, sources and expressions. */
#pragma once

#include "ir/text/scanner.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

typedef struct {
    const char *location, *function, *code; /* any may be NULL */
} StackFrame;

typedef struct {
    StackFrame innermost;
    StackFrame own;  /* the innermost that is no library's */
    StackFrame site; /* the innermost that is neither Python's nor PyTorch's own */
    StackFrame outermost;
} Stack;

/* A frame as it stands in a text. */
typedef struct {
    Slice file, function, code;
    int line;
} FrameText;

/* Takes the next line off the text. False when none is left. */
bool text_take_line(Slice *text, Slice *line);
/* Takes `start` off the text if it begins so. */
bool text_take(Slice *text, const char *start);
/* Takes a number off the text; or -1. */
int text_take_number(Slice *text);
/* What lies after `open` and before the next `close`, or the end. It has no start if `open` is
 * absent. */
Slice text_between(Slice text, const char *open, const char *close);
/* Takes off a margin like that one, if it is there. Digits may differ, as they may be a time. */
Slice text_without_margin(Slice text, Slice margin);
/* Trimmed, cut to a sane length, and made printable UTF-8. NULL if that leaves nothing. */
const char *text_keep(Context *context, Slice text);

/* Likewise, with x for each L['x']. */
const char *python_keep_source(Context *context, Slice source);
/* The first `mark` that no quote or bracket encloses; or NULL. */
const char *python_find_outside(Slice text, const char *mark);
bool python_is_library(Slice path);
bool python_is_runtime(Slice path); /* the standard library, or PyTorch itself */
/* A guard's comment drops the characters that its path shares with PyTorch's own. This puts them
 * back from the `whole` path of a file nearby. Either may be NULL. */
const char *python_restore_path(Context *context, const char *path, const char *whole);
/* Whether the line names a frame, in any form of traceback. Its code is looked for `below`. */
bool python_frame_at(Slice line, Slice below, FrameText *frame);
StackFrame python_keep_frame(Context *context, FrameText frame);
/* Reads the first run of `File "net.py", line 14, in mix` frames in the text. */
Stack python_read_stack(Context *context, Slice text);
/* Reads `# y = y * k  # net.py:14 in mix`. */
StackFrame python_read_comment(Context *context, Slice comment);
