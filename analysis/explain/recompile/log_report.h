/* Why a logged program recompiled. A log names a failure for every entry of the cache, most of them
 * stale, so each compilation is put down to its nearest entry's, and those are gathered into
 * causes. */
#pragma once

#include "analysis/explain/recompile/log_names.h"
#include "analysis/logs/frame_names.h"
#include "analysis/report/report.h"

typedef enum {
    RECOMPILE_COUNTER,
    RECOMPILE_FLOAT,
    RECOMPILE_RATE, /* an optimizer's */
    RECOMPILE_FLAG,
    RECOMPILE_CONSTANT, /* a string, or a tuple of numbers */
    RECOMPILE_NONE,
    RECOMPILE_TRAINING,
    RECOMPILE_LENGTH,
    RECOMPILE_KEYS,
    RECOMPILE_ATTRIBUTE,
    RECOMPILE_HOOKS,
    RECOMPILE_TYPE,
    RECOMPILE_INSTANCE,
    RECOMPILE_OBJECT,
    RECOMPILE_FREED,
    RECOMPILE_BACKEND,
    RECOMPILE_ALIAS,
    RECOMPILE_MARKS,
    RECOMPILE_SIZE,
    RECOMPILE_ZERO_OR_ONE,
    RECOMPILE_EQUAL_BY_CHANCE,
    RECOMPILE_CONDITION,
    RECOMPILE_TENSOR, /* its dtype, strides, rank, device or gradient */
    RECOMPILE_STATE,
    RECOMPILE_OTHER,
} RecompileKind;

static inline bool story_is_about_number(RecompileKind story)
{
    return story == RECOMPILE_COUNTER || story == RECOMPILE_FLOAT;
}

typedef enum { MODE_GRADIENTS = 1 << 0, MODE_AUTOCAST = 1 << 1 } GuardModes;

/* A compilation, and the failure that it is put down to. */
typedef struct {
    const Plan *plan;
    const FailedGuard *guard;
} GuardChange;

typedef struct {
    RecompileKind story;
    VEC(GuardChange) changes;
    int resumed;        /* of those, in frames that a graph break made */
    int repeats;        /* and the most that any one frame had */
    const Plan *latest; /* of that frame, whatever its cause */
    Cost cost;
} LogCause;

static inline bool cause_is_about_shapes(const LogCause *cause)
{
    return cause->story >= RECOMPILE_SIZE && cause->story <= RECOMPILE_TENSOR;
}

/* A function of the user's, with the frames that resume it after its graph breaks. */
typedef struct {
    const char *name, *location, *caller;
    bool lacks_start; /* so its location is that of a graph break */
    int compiles;
    Cost cost; /* of its recompilations */
    const LimitHit *limit;
    const FailedGuard
        *optional; /* on an argument that is sometimes None, though never the nearest */
    IdList plans;
    VEC(LogCause) causes;
} LogFunction;

typedef VEC(LogFunction) LogFunctions;

/* A log does not say which of a plan's guards is to blame. */
void log_mark_decisive_guards(Log *log);
/* The costliest first, once those are marked. */
LogFunctions log_functions(const Log *log);
void log_functions_free(LogFunctions *functions);

RecompileKind story_of(const FailedGuard *guard);
/* Those of the well-known global states that a guard found changed. */
GuardModes guard_modes(const FailedGuard *guard);
/* Where a trace holds the inputs and the graph, rebuilds the calls and tries the shape fixes. */
void log_function_replay(const Log *log, UserSources *sources, const LogFunction *function,
                         FixList *fixes);
