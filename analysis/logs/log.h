/* What a log says: TORCH_LOGS text, a TORCH_TRACE file or folder, or PYTORCH_JIT_LOG_LEVEL text.
 *
 * Every reader sees every line, takes what is its own, and keeps only what was asked for. Texts
 * live as long as the context. */
#pragma once

#include "analysis/executor/run.h"
#include "analysis/logs/frame_faults.h"
#include "analysis/logs/trace.h"

typedef struct {
    const char *id, *function, *location;
    int limit;
    const char *setting; /* that holds it: "recompile_limit"; or NULL */
    bool is_error;       /* it was raised, as under fullgraph=True: nothing runs uncompiled */
} LimitHit;

/* An input of a compilation, as a trace describes it. */
typedef struct {
    const char *id, *source; /* "0/1", and its Python: x, self.cache[0] */
    Datum datum;
} LoggedInput;

/* What a compilation came to rely on about its symbols, as a trace records it. */
typedef struct {
    const char *id, *text;       /* "s0 > 8"; for a size that was fixed, its Python: x.size()[0] */
    const char *location, *code; /* of the user's line that fixed a size; else NULL */
} LoggedCondition;

typedef struct {
    const char *title; /* "dynamo_output_graph", "AFTER POST GRAD", "After TExprFuser" */
    const char *id;    /* of its compilation, or NULL */
    int64_t line;
    const Source *text; /* NULL unless it was asked for */
    const char *file, *channel;
    int rank;   /* or -1 */
    int writer; /* among the log's */
    bool is_jit;
    const char *step; /* its name among the steps of a JIT plan, or NULL */
    int plan;
} LoggedGraph;

typedef enum {
    LOG_COMPILATIONS = 1 << 0, /* the run, and what went wrong in it */
    LOG_INPUTS = 1 << 1,       /* and the text of Dynamo's own graphs, for the first few frames */
    LOG_KERNELS = 1 << 2,      /* Inductor's scheduling */
    LOG_GRAPHS = 1 << 3,
    LOG_STEPS = 1 << 4, /* a JIT log's plans, with the text of every step */
    LOG_TIMING = 1 << 8,
    LOG_ARTIFACTS = 1 << 12, /* with LOG_GRAPHS: each compilation's times and texts, to be shown */
    LOG_FIRST_GRAPHS = 1 << 16, /* and of those texts, only the graphs nearest to the source */
    LOG_CACHE = 1 << 17,
    LOG_CACHE_KEYS = 1 << 18, /* and the parts of each key */
    LOG_SETUP = 1 << 19,
} LogParts;

typedef struct Log {
    /* The caller zeroes it all, and sets these. */
    Context *context;
    LogParts wanted;
    int wanted_graph;      /* whose text is to be kept, counting from 1 */
    const char *name;      /* or NULL, for its path */
    struct Report *report; /* for a reader to add findings of its own to; or NULL */

    const char *file; /* that is being read, which in a folder is not the name */
    /* Observed. A plan has an id, a function, and the failed guards that the log names for it. */
    Run run;
    int64_t recompiles;       /* those that there was no room for too */
    bool shows_every_compile; /* so that where it shows none, there was none */
    VEC(LimitHit) limits;
    VEC(GraphBreak) breaks;
    VEC(SkippedFrame) skips;
    VEC(LoggedFailure) failures;
    bool shows_every_skip; /* its text is of a release or a channel that tells of them all */
    int explained_breaks;  /* as many as torch._dynamo.explain counted */
    VEC(LoggedInput) inputs;
    VEC(LoggedCondition) conditions;
    VEC(LoggedGraph) graphs;
    VEC(IdList) steps;        /* for each plan of a JIT log, its graphs in order */
    struct LogTiming *timing; /* NULL unless a trace has times */
    struct InductorLog *inductor;
    struct LogArtifacts *artifacts;
    struct CacheLog *cache;
    struct RunSetup *setup;
    const char *release; /* of PyTorch, "2.16.0+cu132", if the log names it; else NULL */
    Map channels;        /* that were seen; "trace" for TORCH_TRACE, "jit" for the JIT's log */

    /* Where several processes compiled, the above is the lowest rank's. */
    Writers writers;
    const char *process;    /* then its name, with those of any that fared alike; else NULL */
    IdList members;         /* the writers that it stands for, its own first */
    VEC(struct Log) others; /* one for each way in which others differ */
    StringList ranks;       /* and a sentence on it */

    StringList gaps; /* a sentence on each thing that is missing, so that no check can pass */
    StringList notes;
    const char *damage; /* why a reader found that no answer can be trusted; or NULL */
} Log;

/* What a reader makes of a file. Of several readers' answers the greatest counts. */
typedef enum {
    MATCH_NONE,
    MATCH_MENTION, /* it has words of a log, as a script or a README may too */
    MATCH_LOG,
    MATCH_GRAPHS, /* a log that serves as a file of graphs too */
} LogMatch;

/* A kind of input: a file that defines one of these, and a row of readers.def. */
typedef struct {
    /* Given a megabyte of the file at most. NULL for a reader of others' files. */
    LogMatch (*recognise)(const char *name, Slice start);
    void *(*begin)(Log *log);                       /* NULL if nothing that it reads is wanted */
    void (*line)(void *state, const LogLine *line); /* or NULL */
    void (*end)(void *state);
    const TraceHandler *records; /* the kinds of a trace's records that it takes whole; or NULL */
} LogReader;

LogMatch log_recognise(const char *name, Slice start);
/* Whether the text has any of the marks, whose list ends with NULL. */
bool log_has_mark(Slice start, const char *const *marks);
bool log_is_folder(Context *context, const char *path); /* with a log in it, however deep */
/* Reads a file that is open, or with NULL the logs under the folder `path`. A log that was
 * wrapped, or has lost white space that matters, is refused. */
bool log_read(Log *log, const char *path, LogLines *lines, Diagnostic *diagnostic);
void log_free(Log *log);
bool log_has_channel(const Log *log, const char *channel);
int log_minor_release(const Log *log); /* 16 for 2.16; or -1 */
/* Adds the log of another process, with nothing in it yet. It moves when the next is added. */
Log *log_add_other(Log *log);
