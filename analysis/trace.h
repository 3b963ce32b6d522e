/* One compilation as a sequence of views, for the tools that show it: the input, the graph after
 * each pass, and then the generated code. It is simulated from a job, or observed in a JIT log. */
#pragma once

#include "analysis/explain/fusion_report.h"
#include "analysis/logs/log.h"
#include "analysis/stage.h"
#include "ir/style.h"

typedef enum { MARK_NONE, MARK_ADDED, MARK_REGROUPED, MARK_CHANGED } NodeMark;

typedef struct {
    const char *name, *summary;
    const char *stage; /* that it belongs to, or "" in a log */
    bool is_code;
    int added, removed, regrouped,
        changed; /* nodes, since the step before; all zero if it was idle */
} TraceStep;

typedef struct {
    Context *context;
    Job job; /* its input is NULL if the trace is observed */
    StageProviders providers;
    VEC(TraceStep) steps;
    StringList notes;
    struct TraceState *state;
} Trace;

/* A trace must be freed even on failure. What the job points to must outlive it. */
bool trace_simulate(Trace *trace, const Job *job, StageProviders providers, Diagnostic *diagnostic);
/* The log was read with LOG_STEPS. `job`, or NULL, compiles the plan's graph for the reasons. */
bool trace_observe(Trace *trace, const Log *log, int plan, const Job *job, Diagnostic *diagnostic);
void trace_free(Trace *trace);

/* Whether it is a pass that left the graph as it was. */
bool trace_is_idle(const Trace *trace, int place);
/* The place of a step, or of the last step of a stage; or -1. */
int trace_find(const Trace *trace, const char *name);
/* The same for a user's --stage, which may be NULL; with -1 come the valid names. */
int trace_choose(const Trace *trace, const char *stage, Diagnostic *diagnostic);
/* These last as long as the trace. For code, the graph is the one that it was made from. The view
 * has the text with its line map and no trailer, and is NULL if the code cannot be made. */
const Graph *trace_graph(Trace *trace, int step);
const StageView *trace_view(Trace *trace, int step, Diagnostic *diagnostic);

NodeMark trace_mark(Trace *trace, int step, NodeId node);
/* The nodes of the step before that this one removed. */
const IdList *trace_removed(Trace *trace, int step);
/* What stands for a node at another step: itself, what it was made from or into, or none. */
NodeId trace_follow(Trace *trace, int from, NodeId node, int to);

/* What fused and why, on the graph of the `fusion` stage; or NULL if that cannot be had. */
FusionReport *trace_fusion(Trace *trace);
/* The report's entry for a node of any step, or NULL unless it is a tensor operator left out. */
const Unfused *trace_unfused(Trace *trace, int step, NodeId node);
/* Why the node did or did not fuse, with the user's source line and any fixes. */
void trace_print_reason(Trace *trace, int step, NodeId node, Screen *screen);
/* A line for each step that made, changed, regrouped or removed it. */
void trace_print_history(Trace *trace, int step, NodeId node, Screen *screen);
