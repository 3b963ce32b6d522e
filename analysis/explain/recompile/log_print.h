/* What a log says about recompiles and graph breaks, as answers. */
#pragma once

#include <cjson/cJSON.h>

#include "analysis/explain/recompile/log_report.h"
#include "ir/style.h"

/* Unless `all` is asked for, these fit one screen. */
void log_print_recompiles(const LogReport *report, bool all, Screen *screen);
void log_print_breaks(const LogReport *report, bool all, Screen *screen);
cJSON *log_json(const LogReport *report);

/* The recompilations of the frames that resume after a break. */
int break_recompiles(const LogReport *report, const GraphBreak *graph_break);
LogFix break_fix(const GraphBreak *graph_break);
void log_print_fix(LogFix fix, int indent, Screen *screen);
/* "net.py:12  MESSAGE", and under it the line of code, from the log or else from the file. */
void log_print_finding(const Log *log, const char *location, const char *code, const char *message,
                       Screen *screen);
