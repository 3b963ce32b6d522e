/* Dynamo names a frame after its code object, which may be a library's wrapper, or the rest of a
 * function after a graph break. This finds the function that the user would name. */
#pragma once

#include "analysis/logs/log.h"

/* "head" for torch_dynamo_resume_in_head_at_7, whose line it also gives: -1 where the name has
 * none, and 0 for a frame that resumes nothing. */
const char *frame_user_function(Context *context, const char *frame, int *line);
/* Whether a function at that place only passes a call on. */
bool frame_is_wrapper(const char *function, const char *location);
/* The outermost frame of a printed stack that is no wrapper. */
StackFrame frame_behind_wrappers(Context *context, Slice stack);

/* For a trace's records. Their state starts with a DynamoTrace. */
void frame_read_call(void *state, const TraceRecord *record);
void frame_read_graph(void *state, const TraceRecord *record);
void frame_read_guards(void *state, const TraceRecord *record);
void frame_read_settings(void *state, const TraceRecord *record);

/* Gives each plan of a process its function, and its user's function and location. */
void frames_name(Context *context, Log *found);
/* The plan with that id, or else any of the same frame; or NULL. The id may be NULL. */
const Plan *log_frame_of(const Log *log, const char *id);
