/* One line on standard error that says how long work is going, if that is a terminal. */
#pragma once

#include "codegen/runtime/runner.h"

typedef struct {
    int call, call_count; /* the caller keeps these current; the first call is 1 */
    double start_ms, next_ms;
    bool is_shown;
} ProgressLine;

/* What to hand to a session. Work that is soon over shows nothing. */
Progress progress_line_open(ProgressLine *line);
void progress_line_clear(ProgressLine *line);
