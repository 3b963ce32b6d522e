/* What each process in a log compiled. Text messages and trace records both end up here, and the
 * lowest rank's becomes the Log's. */
#pragma once

#include "analysis/logs/log.h"
#include "analysis/logs/python_text.h"

enum { BREAKS_KEPT = 2000 };

typedef struct {
    int rank, id; /* -1 and 0 where the log does not say */
    Log found;    /* the run, limits, breaks, inputs and graphs */
    Map plans;    /* by id: the place in the run, plus one */
    Map frames;   /* by function and location: the place of its latest plan, plus one */
    Map breaks;   /* by origin and reason: the place, plus one */
    int frame_count;
    int64_t recompiles, dropped; /* all that were seen, and those past the bound */
    size_t bytes;
} Process;

typedef struct {
    Log *log;
    VEC(Process *) all;
    Map places;            /* by rank and id: in `all`, plus one */
    const Process *lowest; /* which has the first claim on memory */
    size_t bytes;
} Processes;

/* A compilation after a frame's first. Its texts may be NULL. */
typedef struct {
    const char *id, *function, *location;
    VEC(Slice) reasons; /* one for each entry of the cache: its id, its reason and its stack */
} Recompile;

/* Its place in `all`; -1 if there are too many, or if it is new and `create` is false. */
int processes_find(Processes *processes, int rank, int id, bool create);
/* Counts `bytes` against the bound on memory. False once that is reached. */
bool processes_charge(Processes *processes, Process *process, size_t bytes);
/* Fills in the Log, and frees the rest. */
void processes_finish(Processes *processes);

/* The plan with that id, which is added if it is new. It moves when the next is added. */
Plan *process_plan(Processes *processes, Process *process, const char *id);
void process_add_recompile(Processes *processes, Process *process, const Recompile *recompile);
/* `refused` holds the last reason, which is used unless the log has that compilation already. */
void process_add_limit(Processes *processes, Process *process, const Recompile *refused,
                       const char *setting, int limit);
/* A count of 0 is for a passing mention, which stands only if the line is not reported again. */
void process_add_break(Processes *processes, Process *process, GraphBreak found, Slice words);

/* Takes a leading "3/0:" off a reason. It has no start if there is none. */
Slice reason_take_id(Slice *reason);
