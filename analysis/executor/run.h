/* A run: a sequence of calls under an executor, and the tree of compilations that they caused.
 * Its texts live as long as the context. */
#pragma once

#include "analysis/compile/compilation.h"

typedef enum {
#define X(name, key) GUARD_##name,
#include "analysis/executor/guard_kinds.def"
#undef X
} GuardKind;

/* What is behind a guard, where the kind alone would mislead. */
typedef enum {
    PATTERN_NONE,
    PATTERN_EQUAL_BY_CHANCE, /* two sizes were equal when it compiled, and so share a symbol */
    PATTERN_ZERO_OR_ONE,     /* sizes 0 and 1 are never symbols */
    PATTERN_CONDITION,       /* a branch or an operator asked something of a symbol */
    PATTERN_SPECIALISED,     /* a line needed a symbol's value, and fixed it */
    /* Only a log has these. */
    PATTERN_KEYS,      /* of a dict, or the members of a set */
    PATTERN_ATTRIBUTE, /* that an object has, or lacks */
    PATTERN_ALIAS,     /* whether two inputs are one object */
    PATTERN_FREED,     /* an object that an entry was guarded on */
    PATTERN_MARKS,     /* those of mark_dynamic and its like */
    PATTERN_METADATA,  /* of a tensor subclass, such as a DTensor's placements */
    PATTERN_BACKEND,
    PATTERN_UNEXPLAINED, /* PyTorch gave no reason */
} GuardPattern;

typedef struct {
    GuardKind kind;
    GuardPattern pattern;
    int plan;                      /* whose guard it is */
    int argument;                  /* of the call, `self` counted, that is to blame; or -1 */
    int dimension;                 /* of that argument, or -1 */
    const char *input;             /* its Python name: x, or xs[1] */
    const char *expected, *actual; /* short: "6", "Float", "x.size(0) == y.size(1)"; or NULL */
    const char *message;           /* all of it in one sentence, with no full stop */
    const char *location;          /* of the line that made the guard, or NULL */
    const char *raw, *code; /* from a log: its own words, and the text of that line; or NULL */
    bool decisive;          /* of this call's, the one that best explains it: the nearest plan's */
    /* From a log's stack, or NULL: its outermost frame that is no wrapper, and its innermost. */
    const char *entry_function, *entry_location, *origin;
} FailedGuard;

/* A size or a number that a plan leaves open. */
typedef struct {
    const char *name;     /* s0, or SS(-2) */
    const char *born;     /* x.size(0) */
    int64_t value;        /* in the call that it was compiled for, or -1 */
    bool fixed;           /* it ended up a constant after all */
    const char *fixed_at; /* the location of the line that did that, or NULL */
} PlanSymbol;

/* How a logged compilation ended. A trace says it of each; text, only of those that went wrong. */
typedef enum {
    OUTCOME_UNKNOWN,
    OUTCOME_GRAPH,
    OUTCOME_NO_GRAPH, /* it had no operator to compile */
    OUTCOME_SKIPPED,  /* Dynamo gave up on the frame, which runs uncompiled */
    OUTCOME_FAILED,   /* with an error, raised or suppressed */
    OUTCOME_REFUSED,  /* by the recompile limit */
    OUTCOME_UNFINISHED,
} PlanOutcome;

typedef struct {
    int parent;          /* the plan whose guard failed, or -1 */
    int trigger;         /* among the run's guards: the one whose failure called for it; or -1 */
    int first_call;      /* that needed it, counting from 0 */
    int compiled_at;     /* a call, or -1 while it is being profiled and if it is never optimised */
    const char *summary; /* what it is for: "exact sizes", "any size of x.size(0)" */
    Job job;             /* replays it */
    Graph *input;        /* the job's, if the plan owns it */
    Graph *graph;        /* once it is compiled, in a live run or under the profiling executor */
    VEC(PlanSymbol) symbols;

    /* A log has no calls and no job, but says these. */
    const char *id;                  /* FRAME/COMPILE */
    const char *function, *location; /* as the log names them */
    const char *caller;           /* the user's own line, if the function is a library's; or NULL */
    double seconds;               /* that compiling took, or 0 */
    int first_guard, guard_count; /* among the run's: one for each entry of the cache */
    bool is_recompile;            /* its code had been compiled before */
    bool refused;                 /* by the recompile limit */
    PlanOutcome outcome;
    int operators; /* in its graph, where a trace counts them; else 0 */

    /* The frame as its user knows it, with wrappers and resumed frames seen through. */
    const char *user_function; /* Decoder.forward; every plan of Dynamo's has one */
    const char *user_location; /* where that starts, or else a line of it; or NULL */
    bool is_resumed;           /* it is the rest of that function after a graph break */
    /* What only a trace has, or mostly; else zero. */
    const char *owner;                 /* the class of its `self` */
    const char *call_site, *call_code; /* the user's innermost line that led to the frame */
    int limit;                         /* of recompiles, as it was set then */
    bool has_open_floats;              /* those that had changed were all made tensors */
    Tristate dynamic;                  /* torch.compile's argument */
} Plan;

/* A call with none of these ran what was compiled already. */
typedef enum {
    EVENT_PROFILE = 1 << 0,
    EVENT_COMPILE = 1 << 1,
    EVENT_FALLBACK = 1 << 2, /* a group's guard failed */
    EVENT_LIMIT = 1 << 3,    /* no more may be compiled, so some of it ran unoptimised */
} CallEvents;

typedef struct {
    CallEvents events;
    int compiles;
    int plan;                     /* the outermost that it ran, or -1 */
    int first_guard, guard_count; /* among the run's; calls that fared alike may share them */
} CallRecord;

typedef struct {
    bool observed; /* read from a log, not simulated */
    Job job;       /* with every call */
    VEC(Plan) plans;
    VEC(CallRecord) calls;
    VEC(FailedGuard) guards;
    int compiles;
    IdList novel; /* the calls that the executor had to look at, not having seen their like */
    StringList notes;

    /* While it is under way. */
    bool is_live;     /* its caller runs the plans on data, so the executor follows no graph */
    const Call *call; /* the latest */
    void *executor;   /* its state */
    Diagnostic *diagnostic;
} Run;

/* Replays all the job's calls. The run must be freed even on failure. */
bool run_replay(Run *run, const Job *job, Diagnostic *diagnostic);
/* Starts a live run, which must stay where it is, and be freed even on failure. */
bool run_begin_live(Run *run, const Job *job, Diagnostic *diagnostic);
/* Has the executor take a call, which must outlast the run, and adds its record. In a live run the
 * call is then to run the graph of the record's plan, or the job's input if there is none. */
bool run_take_call(Run *run, const Call *call);
/* Makes an error say which of several calls it came from, counting from 1. */
void run_blame_call(Diagnostic *diagnostic, int number);
void run_free(Run *run);

const FailedGuard *run_decisive_guard(const Run *run, const CallRecord *record); /* or NULL */
/* The guard whose failure led to the plan, or NULL. */
const FailedGuard *run_plan_cause(const Run *run, const Plan *plan);
const char *guard_kind_key(GuardKind kind);
/* The Python name of one of a graph's inputs: x for %x.1. */
const char *input_python_name(const Graph *graph, int argument);
