/* Graph breaks, skipped frames and failed compilations, as findings. Each takes the log of one
 * process, and a model of the section to add. */
#pragma once

#include "analysis/logs/log.h"
#include "analysis/report/report.h"

/* Each is false if the log has none. */
bool breaks_add(const Log *log, Section model, Report *report);
/* They are part of every answer, whatever the question. */
bool failures_add(const Log *log, Section model, Report *report);
/* For an answer about something else: a line on the functions that run uncompiled, if any do. */
void skips_remark(const Log *log, const char *process, Screen *screen);
void breaks_print_silence(const Log *log, Screen *screen);

/* Whether operators may run uncompiled for it that nobody meant to. */
bool skip_is_costly(const Log *log, const SkippedFrame *skip);
/* "refine", "the rest of refine" */
const char *skip_subject(Context *context, const SkippedFrame *skip);
/* "running_share", "the backward pass of Net.forward" */
const char *failure_subject(Context *context, const LoggedFailure *failure);
/* The user's line that says most about it. */
UserLine failure_line(const LoggedFailure *failure);
/* "a, b, c and 4 more". A name that is there twice counts once, as it does in `count`. */
const char *words_names(Context *context, const StringList *names, int *count);
/* Where a break or an error lies below the user's line, a sentence on that; else NULL. */
const char *words_library_place(Context *context, const char *location, StackFrame site);
