/* What each process in a log compiled. Text messages and trace records both end up here, and are
 * handed to the Log at the end. */
#pragma once

#include "analysis/logs/log.h"
#include "analysis/logs/python_text.h"

/* What the compile ids of a log's lines show of a frame, whatever their channel. */
typedef struct {
    const char *stem;                /* "3/" */
    int highest;                     /* of the numbers after that */
    const char *function, *location; /* or NULL */
} SeenFrame;

typedef struct {
    struct Processes *all; /* that it is one of */
    Context *context;
    int writer;
    Log found;            /* the run, limits, breaks, inputs and graphs */
    Map plans;            /* by id: the place in the run, plus one */
    Map frames;           /* by function and location: the place of its latest plan, plus one */
    Map breaks;           /* by origin, reason and site: the place, plus one */
    Map untraced;         /* the frames that are among its skips for that */
    StringList warned;    /* Python warnings that tell of a break */
    const char *break_id; /* of the compilation that last met a break */
    int latest_break;     /* and that break's place, plus one */
    bool has_raised;      /* an error, since it last began to compile */
    Buffer error;         /* a trace's traceback, until the compilation's metrics come */
    VEC(SeenFrame) seen;
    Map seen_places; /* by stem, counting from 1 */
    int frame_count;
    int64_t dropped;       /* recompiles past the bound on memory */
    const char *compiling; /* the id of a compilation that a trace has begun and not ended */
    size_t bytes;
} Process;

typedef struct Processes {
    Log *log;
    VEC(Process *) all;    /* by writer; NULL for one that has said nothing */
    const Process *lowest; /* which has the first claim on memory */
    size_t bytes;
} Processes;

/* A compilation after a frame's first. Its texts may be NULL. */
typedef struct {
    const char *id, *function, *location;
    VEC(Slice) reasons;  /* one for each entry of the cache: its id, its reason and its stack */
    const char *setting; /* of the limit that refused it */
} Recompile;

Process *processes_find(Processes *processes, int writer);
/* Counts `bytes` against the bound on memory. False once that is reached. */
bool process_charge(Process *process, size_t bytes);
/* Fills in the Log, and frees the rest. */
void processes_finish(Processes *processes);

/* The plan with that id, or NULL; the id may be NULL too. */
Plan *process_find_plan(const Process *process, const char *id);
/* The same, but it is added if it is new. It moves when the next is added. */
Plan *process_plan(Process *process, const char *id);
/* The frame of an id that a line carries; or NULL. It moves when the next is seen. */
SeenFrame *process_see_id(Process *process, Slice id);
/* Adds the recompiles that only their ids show. */
void process_add_unreported(Process *process);
void process_add_recompile(Process *process, const Recompile *recompile);
/* `refused` holds the last reason, which is used unless the log has that compilation already. */
void process_add_limit(Process *process, const Recompile *refused, int limit);

/* Takes a leading "3/0:" off a reason. It has no start if there is none. */
Slice reason_take_id(Slice *reason);
