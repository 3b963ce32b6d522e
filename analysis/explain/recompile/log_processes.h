/* An answer for each process of a log, where they differ. */
#pragma once

#include "analysis/explain/recompile/log_report.h"
#include "ir/style.h"

enum { RANK_SENTENCES_SHOWN = 3 };

typedef void ProcessPrinter(const LogReport *report, bool all, Screen *screen);

/* The costliest comes first, and the rest follow as far as they fit the screen. Those that cost
 * nothing are only named, and if that is all of them, the answer is that of the log itself. */
void log_print_processes(const LogReport *report, int64_t (*cost)(const Log *log),
                         ProcessPrinter *print, bool all, Screen *screen);
