/* Dynamo's messages, each read whole and without its lines' prefixes. */
#pragma once

#include "analysis/logs/process.h"

typedef enum {
    MESSAGE_NONE,
    MESSAGE_RECOMPILE,
    MESSAGE_RECOMPILE_ERROR, /* the same text, raised; it may have been logged just before */
    MESSAGE_LIMIT,
    MESSAGE_BREAK,
    MESSAGE_BREAK_WARNING, /* advice that is printed once, beside the break's own report */
    MESSAGE_LOOP_SKIP,
    MESSAGE_UNTRACED,
    MESSAGE_SUPPRESSED, /* an error that was not raised */
    MESSAGE_EXPLAIN,
} MessageKind;

/* The kind of message that starts in the line, and where. */
MessageKind message_starting(Slice line, const char **start);
/* `id` is that of the compilation under way, or empty. */
void message_read(Process *process, MessageKind kind, Slice id, Slice text);
