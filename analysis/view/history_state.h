/* What a history keeps, for the files that implement it. */
#pragma once

#include "analysis/compile/rewrites.h"
#include "analysis/diff/diff.h"
#include "analysis/report/user_source.h"
#include "analysis/stages/inductor_stages.h"
#include "analysis/view/history.h"

typedef struct {
    int place;  /* in the schedule */
    int holder; /* the step whose graph it shows: itself, unless it was idle or is code */
    Graph *graph;
    uint8_t *marks; /* by node */
    int mark_count;
    IdList removed;
    NodeId *before_of,
        *after_of; /* in a log, where ids mean nothing: matches with the step before */
    StageView view;
    bool has_view;

    /* In a predicted step. The graph is built when it is first asked for. */
    InductorStage stage;
    KernelGraph kernels;

    /* In a logged history. */
    LoggedNodes nodes;
    const char *unparsed; /* the text of its graph, until that is asked for */
    IdList statements;    /* by line of that text */
} StepState;

typedef struct HistoryState {
    VEC(StepState) steps;
    Job reasons; /* that is compiled for them; its input is NULL if there is none */
    FusionReport report;
    Prediction *prediction; /* in its place, under Inductor */
    Diff link;              /* in a log: from the last step to the input of `reasons` */
    Tristate has_report;
    /* A report asks about every node, so what would take a search each time is kept. */
    RewriteIndex rewrites;
    NodeId *descendants; /* in the graph of `report` */
    UserSources sources;
    int source_step; /* in a logged history, or -1 */
} HistoryState;

static inline StepState *state_of(const PassHistory *history, int step)
{
    return &history->state->steps.items[step];
}

/* history_kernels.c */
bool history_add_kernels(PassHistory *history, Diagnostic *diagnostic);
void history_free_kernels(HistoryState *state);
/* Predicted steps each number their own nodes from here on. */
int history_shared_nodes(const PassHistory *history);
void history_print_kernel(PassHistory *history, int step, NodeId node, Screen *screen);

/* What differs in a logged history. */
const Graph *logged_graph(PassHistory *history, int step);
int logged_default_step(const PassHistory *history);
void logged_print_trail(const PassHistory *history, int step, NodeId node, Screen *screen);
void logged_free_step(StepState *state);
