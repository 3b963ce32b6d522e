/* The user's name for a compilation of any process. Ranks number their frames apart, so one id may
 * stand for several functions. */
#pragma once

#include "analysis/logs/log.h"

typedef struct {
    const Log *log;
    Map homes; /* by writer: the log that has its plans */
    Map plans; /* by that log and the frame's number */
} FrameIndex;

FrameIndex frame_index_of(const Log *log);
/* Any plan of the same frame; or NULL. The id may be NULL too. */
const Plan *frame_index_find(const FrameIndex *index, int writer, const char *id);
/* There is always one, if only "frame 3". `frame` is Dynamo's own name for it, or NULL. */
const char *frame_index_function(const FrameIndex *index, int writer, const char *id,
                                 const char *frame);
void frame_index_free(FrameIndex *index);
