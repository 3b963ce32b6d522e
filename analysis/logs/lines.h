/* A log as a stream of lines, each with its prefix taken apart. Memory does not grow with the log.
 */
#pragma once

#include <stdio.h>

#include "analysis/logs/unwrap.h"

/* Its texts are terminated at the line's end, and last until the next line is read. */
typedef struct {
    Slice text; /* after the prefix and the one space that follows it, without colour codes or last
                   spaces */
    Slice
        channel; /* "recompiles", "fusion"; for a JIT log the file, "tensorexpr_fuser"; or empty */
    Slice id;    /* of the compilation, "3/1", without the attempt's "_2"; or empty */
    Slice label; /* a launcher's, "web-1"; or empty */
    int rank;    /* or -1 */
    int process; /* or 0 */
    char level;  /* V, I, W, E or C; a JIT log's DUMP, UPDATE and DEBUG are 'J'; 0 with no prefix */
    double time; /* in seconds, for differences only; or 0 */
    int64_t number;
    int column;      /* the bytes before its text */
    bool is_unended; /* the file ends with no line break */
    /* log_read finds these. */
    int writer;    /* among the log's */
    int resets;    /* of Dynamo in that process so far, as a trace shows them */
    bool is_trace; /* a record of TORCH_TRACE, or a line of its payload */
} LogLine;

typedef struct {
    FILE *file;
    Unwrapper *unwrapper; /* NULL for plain text */
    Buffer window, label;
    size_t next;
    bool ended;
    int64_t number;
} LogLines;

/* Takes over what unpack_open gave for the path. A saved model, UTF-16 and the like are refused.
 * A notebook or a collector's records stand for the output that they hold. */
bool log_lines_open(LogLines *lines, FILE *file, const char *path, Diagnostic *diagnostic);
/* The start of the file, a megabyte at most, before any line is taken. `ended` says if that is all.
 */
Slice log_lines_peek(LogLines *lines);
/* The same, but reads on to the end, or to past `limit` bytes. */
Slice log_lines_peek_all(LogLines *lines, size_t limit);
/* False at the end. A line past LINE_SIZE_LIMIT is cut short. */
bool log_lines_next(LogLines *lines, LogLine *line);
/* It starts as a prefix does, and ends before that is over. */
bool log_line_has_cut_prefix(const LogLine *line);
void log_lines_close(LogLines *lines);
