/* The ways in which Dynamo falls short of one graph for a frame: it breaks the graph, skips the
 * frame, or fails. Any text may be NULL. */
#pragma once

#include "analysis/logs/python_text.h"

/* The releases that word a message so: 2.oldest to 2.newest. A newest of 0 is today's. */
typedef struct {
    int oldest, newest;
} Era;

/* One cause, however many frames met it. */
typedef struct {
    const char *id, *function; /* of the compilation that met it first */
    const char *location;      /* FILE:LINE, in the user's own code where the stack reaches that */
    const char *code;          /* the text of that line */
    const char *reason, *raw;  /* its heading; and all of the log's own words */
    int count;
    const char *origin; /* FILE:LINE where tracing stopped, which may be inside a library */
    const char *inside; /* the function that holds `location` */
    StackFrame site;    /* as a Stack's */
    const char *explanation, *context, *hint; /* Dynamo's, from 2.7 */
    const char *number;                       /* of its class, "0170" */
    const char *last_id;                      /* of the compilation that met it last */
    Era era;
    bool is_raised; /* it was an error, and is among the failures too */
} GraphBreak;

typedef enum {
    SKIP_NO_RESUMING, /* a break at which Dynamo cannot resume, and the log says no more */
    SKIP_LOOP,
    SKIP_CONTEXT_MANAGER,
    SKIP_REST, /* what came before the break was compiled */
    SKIP_GENERATOR,
    SKIP_UNTRACED, /* Dynamo never looked at the frame */
} SkipReason;

typedef struct {
    const char *id, *function; /* once the log is read, as the user would name it */
    const char *definition;    /* FILE:LINE where the frame starts */
    const char *location;      /* of its line that led to the break */
    SkipReason reason;
    const char *words; /* why it was untraced, as the log says */
    int cause;         /* the place of its break, plus one; or 0 */
    bool is_resumed;   /* only the rest of the function, after an earlier break */
    bool is_inferred;  /* the log does not name the frame */
} SkippedFrame;

typedef enum {
    FATE_STOPPED,    /* a traceback shows it raised, and nothing compiled afterwards */
    FATE_RAISED,     /* a trace does, which cannot show whether the program caught it */
    FATE_CAUGHT,     /* it was raised, and yet the program went on compiling */
    FATE_SUPPRESSED, /* the function runs uncompiled */
    FATE_UNSURE,     /* raised or suppressed: an older trace does not say */
    FATE_UNFINISHED, /* the log ends first */
} FailureFate;

typedef struct {
    const char *id, *function; /* once the log is read, as the user would name it */
    const char *definition;    /* FILE:LINE where the frame starts */
    const char *type;          /* of the exception, without its module */
    const char *message, *raw; /* the innermost cause, in a line; and the log's own words */
    const char *backend;
    Stack stack;     /* of the code that was being compiled */
    StackFrame call; /* the user's line that called it */
    FailureFate fate;
    int count;
    int cause; /* if it is a graph break, the place of that plus one; else 0 */
    bool is_limit, is_backward;
} LoggedFailure;
