/* What a log printed of each compilation of torch.compile, kept whole for the tools that show it:
 * its guards, its graphs and its generated code, and when it began and ended. */
#pragma once

#include "analysis/logs/log.h"

typedef enum {
    ARTIFACT_GUARDS,
    ARTIFACT_CODE,
    ARTIFACT_MAPPING, /* JSON that ties Dynamo's nodes to those of the post-grad graph before it */
    /* The rest are graphs. From ARTIFACT_JOINT on, a node keeps its name from one to the next. */
    ARTIFACT_DYNAMO,
    ARTIFACT_PRE_GRAD,
    ARTIFACT_OTHER_GRAPH,
    ARTIFACT_JOINT,
    ARTIFACT_AOT, /* the forward graph, or the backward one */
    ARTIFACT_POST_GRAD,
} ArtifactKind;

typedef struct {
    ArtifactKind kind;
    const char *title; /* the log's own, for a graph */
    const char *text;  /* interned; NULL past the bound on memory */
    int graph;         /* its number among the log's graphs, or 0 */
    bool is_cut;
} Artifact;

typedef struct {
    int writer;
    const char *id;    /* "0/1"; in a debug folder "model__0"; or NULL */
    double start, end; /* in seconds, for differences only; 0 where the log does not say */
    double backward_start, backward_end; /* a backward graph compiles when it first runs */
    bool has_begun;                      /* a trace has the record of its start */
    bool has_break;
    IdList artifacts; /* of its last attempt, in the log's order */
} LoggedCompilation;

typedef struct LogArtifacts {
    VEC(Artifact) all;
    VEC(LoggedCompilation) compilations;
    Map latest;         /* by writer and id: the place of that compilation, counting from 1 */
    Map folder_writers; /* by a debug folder's path: the first writer in it, plus one */
    double first_time, latest_time; /* of those that have a start */
    int latest_writer;
    size_t bytes;
    bool has_left_out;
} LogArtifacts;

enum { ARTIFACT_SIZE_LIMIT = 8 << 20, DAY_SECONDS = 24 * 60 * 60 };

/* For the reader that finds graphs. Gives the place to close, or -1 if the text is not wanted. */
int artifacts_open_graph(Log *log, const LoggedGraph *graph, int number, double time);
void artifacts_close(Log *log, int place, Slice text);
/* One process writes all the files of a debug folder. Gives the writer that stands for them. */
int artifacts_process_of(const Log *log, int writer);
void artifacts_free(LogArtifacts *artifacts);
