/* One compilation as a sequence of views, for the tools that show it: the input, the graph after
 * each pass, and then the generated code. It is simulated from a job, or observed in a JIT log, or
 * made of the texts that torch.compile logged. */
#pragma once

#include "analysis/compile/stage.h"
#include "analysis/explain/fusion/fusion_report.h"
#include "analysis/stages/kernel_graph.h"
#include "analysis/view/timeline.h"
#include "ir/style.h"

typedef enum { MARK_NONE, MARK_ADDED, MARK_REGROUPED, MARK_CHANGED } NodeMark;

typedef struct {
    const char *name, *summary;
    const char *stage; /* that it belongs to, or "" in a JIT log */
    bool is_code;      /* or any other text that is no graph */
    int added, removed, regrouped,
        changed;       /* nodes, since the step before; all zero if it was idle */
    bool is_predicted; /* it is one of Inductor's after post-grad, and has a graph of its own */
} HistoryStep;

typedef struct {
    Context *context;
    Job job; /* its input is NULL if the history is observed */
    StageProviders providers;
    VEC(HistoryStep) steps;
    StringList notes;
    struct HistoryState *state;
    const TimelineEntry *logged; /* if it is one of torch.compile's; else NULL */
} PassHistory;

/* A history must be freed even on failure. What the job points to must outlive it. */
bool history_simulate(PassHistory *history, const Job *job, StageProviders providers,
                      Diagnostic *diagnostic);
/* The log was read with LOG_STEPS. `job`, or NULL, compiles the plan's graph for the reasons. */
bool history_observe(PassHistory *history, const Log *log, int plan, const Job *job,
                     Diagnostic *diagnostic);
/* The log was read with LOG_ARTIFACTS. */
void history_of_logged(PassHistory *history, const Timeline *timeline, int entry);
void history_free(PassHistory *history);

/* Whether it is a pass that left the graph as it was. */
bool history_is_idle(const PassHistory *history, int place);
/* The place of a step, or of the last step of a stage; or -1. */
int history_find(const PassHistory *history, const char *name);
/* The same for a user's --stage, which may be NULL; with -1 come the valid names. */
int history_choose(const PassHistory *history, const char *stage, Diagnostic *diagnostic);
/* These last as long as the history. For code, the graph is the one that it was made from. The view
 * has the text with its line map and no trailer, and is NULL if the code cannot be made. A logged
 * step has a graph only if it shows one, and that can be parsed. */
const Graph *history_graph(PassHistory *history, int step);
const StageView *history_view(PassHistory *history, int step, Diagnostic *diagnostic);

NodeMark history_mark(PassHistory *history, int step, NodeId node);
/* The nodes of the step before that this one removed. */
const IdList *history_removed(PassHistory *history, int step);
/* What stands for a node at another step: itself, what it was made from or into, or none. */
NodeId history_follow(PassHistory *history, int from, NodeId node, int to);

/* Under Inductor: all that was predicted, and the kernels of a step that is_predicted. Else NULL.
 */
const Prediction *history_prediction(const PassHistory *history);
const KernelGraph *history_kernels(PassHistory *history, int step);

/* What fused and why, on the graph of the `fusion` stage; or NULL if that cannot be had, as under
 * Inductor. */
FusionReport *history_fusion(PassHistory *history);
/* The report's entry for a node of any step, or NULL unless it is a tensor operator left out. */
const Unfused *history_unfused(PassHistory *history, int step, NodeId node);
/* Why the node did or did not fuse, with the user's source line and any fixes. */
void history_print_reason(PassHistory *history, int step, NodeId node, Screen *screen);
/* A line for each step that made, changed, regrouped or removed it. */
void history_print_changes(PassHistory *history, int step, NodeId node, Screen *screen);
/* For a heading: %6 = aten::relu_(%h.1) */
void history_print_brief(PassHistory *history, int step, NodeId node, Buffer *out);

/* In a logged history, what the line maps name are not a Graph's nodes but these: a statement of a
 * graph's text, a kernel, or a line of the user's. So they are there even if no graph parses. */
typedef struct {
    const char *name;
    const char *detail; /* a kernel's operators, or a line's code; or NULL */
    Slice arguments;    /* of a statement */
    IdList identities;  /* two nodes that share one are known to do the same work */
    IdList lines;       /* the nodes of the source step that it comes from */
} LoggedNode;

typedef VEC(LoggedNode) LoggedNodes;

/* By their ids, which count from 1. */
const LoggedNodes *history_nodes(const PassHistory *history, int step);
/* The one that a node of the step's Graph was read from, or none. */
NodeId history_statement(PassHistory *history, int step, NodeId parsed);
/* Appends all that stand for a node at another step. Gives whether the log ties them to it; if not,
 * they only come from the same line of source. */
bool history_links(const PassHistory *history, int from, NodeId node, int to, IdList *linked);
/* Appends the statements that use a node, or else those that define its arguments. */
void history_neighbours(const PassHistory *history, int step, NodeId node, bool uses,
                        IdList *found);
