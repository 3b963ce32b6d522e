/* One trip of a graph through a pipeline.
 *
 * A Job says all that the trip depends on, so the graph after any step is had by replaying it,
 * and a "what if" is the same Job with one thing changed. Node ids are the input's, and a node
 * that a pass makes knows its origin; with the remarks, that is the trace. */
#pragma once

#include "analysis/compile/pipeline.h"
#include "analysis/compile/program.h"
#include "analysis/eval/eval.h"
#include "analysis/graph/alias.h"
#include "analysis/graph/remark.h"

typedef struct {
    const Program *program; /* for the tensors that the graph does not print */
    const Graph *input;
    Pipeline pipeline;
    int start;         /* steps that the input has been through already */
    const Call *calls; /* those that it is specialised for */
    int call_count;
    int level;              /* of the fusion strategy: how many fallbacks down it is */
    bool needs_data;        /* it is going to run, so no constant may lose its elements */
    bool verifies;          /* the graph is checked after each pass */
    bool lacks_cpu_library; /* it is going to run on a GPU, or as plain loops */
    /* By input: its type if Dynamo left a size of it open, else NULL. NULL if there is none. */
    const Type *const *input_types;
    bool lacks_library; /* its products are going to run as plain loops */
} Job;

/* The compilation of a program's own graph, for its first calls. */
Job job_for_program(const Program *program, const Pipeline *pipeline, int start);

/* The same job under another pipeline. It starts afresh, unless its input is Inductor's post-grad
 * graph for both. */
Job job_under_pipeline(const Job *job, const Pipeline *pipeline);

/* Whether its groups are to serve any sizes. */
bool job_is_dynamic(const Job *job);
/* The overlap that the plan for that call has to allow for, which is then guarded. */
Overlap job_find_overlap(const Job *job, const Call *call);

struct Compilation {
    Job job;
    Schedule schedule;
    int done; /* steps so far */
    Graph *graph;
    RemarkList remarks;
    StringList notes; /* what was assumed */
    Diagnostic *diagnostic;
};

/* It must be freed whether or not these succeed. */
bool compilation_begin(Compilation *compilation, const Job *job, Diagnostic *diagnostic);
bool compilation_advance(Compilation *compilation, int place);
bool compilation_run(Compilation *compilation, const Job *job, GraphStage last,
                     Diagnostic *diagnostic);
void compilation_free(Compilation *compilation);

static inline const Settings *compilation_settings(const Compilation *compilation)
{
    return &compilation->job.pipeline.settings;
}

/* A simulation of TorchScript's fusers is as blind as they are, unless its result is going to run.
 */
static inline AliasView compilation_alias_view(const Compilation *compilation)
{
    return compilation->job.needs_data || compilation_settings(compilation)->fuser >= FUSER_NATIVE
               ? ALIASES_ACTUAL
               : ALIASES_DECLARED;
}

/* What ends the trip of a graph that is going to run, whatever its pipeline: spells out the
 * operators on lists, and then those that have kernels only through their decompositions. */
void split_lists(Graph *graph);
void decompose_unlowered(Compilation *compilation);

void compilation_remark(Compilation *compilation, NodeId node, NodeId consumer, Verdict verdict);
/* Records what a pass has done to a node, as a remark that refuses nothing. */
void compilation_report(Compilation *compilation, NodeId node, const char *what);
/* An abstract interpreter for its graph, whose assumptions become its notes. */
Evaluator compilation_evaluator(Compilation *compilation);
