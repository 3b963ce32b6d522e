/* Why a logged program recompiled. A log names a failure for every entry of the cache, most of them
 * stale, so each compilation is put down to its nearest entry's, and those are gathered into
 * causes. */
#pragma once

#include "analysis/logs/log.h"

typedef enum {
    RECOMPILE_COUNTER,
    RECOMPILE_FLOAT,
    RECOMPILE_FLAG,
    RECOMPILE_TRAINING,
    RECOMPILE_LENGTH,
    RECOMPILE_KEYS,
    RECOMPILE_TYPE,
    RECOMPILE_INSTANCE,
    RECOMPILE_OBJECT,
    RECOMPILE_ALIAS,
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

typedef struct {
    const char *message, *python; /* either may be NULL */
    bool verified;
    int compiles; /* if it was verified: how many are left */
} LogFix;

typedef struct {
    RecompileKind story;
    VEC(const FailedGuard *) guards; /* one for each compilation that it caused */
    int resumed;                     /* of those, in frames that a graph break made */
    double seconds;
    bool hit_limit;
    const char *message;
    const char *location, *code; /* of the line to blame; either may be NULL */
    LogFix fix;
} LogCause;

static inline bool cause_is_about_shapes(const LogCause *cause)
{
    return cause->story >= RECOMPILE_SIZE && cause->story <= RECOMPILE_TENSOR;
}

/* A function of the user's, with the frames that resume it after its graph breaks. */
typedef struct {
    const char *name, *location, *caller;
    int compiles, recompiles;
    double seconds; /* that its recompilations took */
    const LimitHit *limit;
    const FailedGuard
        *optional; /* on an argument that is sometimes None, though never the nearest */
    IdList plans;
    VEC(LogCause) causes; /* that which hit the limit, and then the costliest, first */
    LogFix replayed;      /* for its shapes, tried under pt2; else zero */
} LogFunction;

typedef struct LogReport {
    const Log *log;
    VEC(LogFunction) functions; /* in the same order */
    int recompiles;
    VEC(struct LogReport) others; /* of the log's */
} LogReport;

/* Marks the decisive guards of the log's run. */
void log_report(LogReport *report, Log *log);
/* A log does not say which of a plan's guards is to blame. A report does this first. */
void log_mark_decisive_guards(Log *log);
void log_report_free(LogReport *report);

/* "head" for torch_dynamo_resume_in_head_at_7, whose line it also gives; else zero for that. */
const char *frame_user_function(Context *context, const char *frame, int *line);
/* self.drop.weight for self._modules['drop']._parameters['weight'] */
const char *python_source_tidy(Context *context, const char *source);
RecompileKind story_of(const FailedGuard *guard);
/* Those of the well-known global states that a guard found changed. */
GuardModes guard_modes(const FailedGuard *guard);
/* Fills in the message, the line and the fix. */
void story_tell(const Log *log, LogCause *cause);
/* Where a trace holds the inputs and the graph, rebuilds the calls and tries the shape fixes. */
void log_function_replay(const Log *log, LogFunction *function);
