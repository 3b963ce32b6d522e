/* Why Inductor's kernels end where they do, from its log or from irscope's model of it. Texts
 * are the context's. */
#pragma once

#include "analysis/explain/idioms/advisor.h"
#include "analysis/report/report.h"

/* What the model makes of one graph. It must stay where it is. */
typedef struct {
    Prediction prediction; /* whose kernels name the user's operators */
    Advisor advisor;

    /* Beside a log. */
    const InductorGraph *observed;
    Program program;
    Dump dump;
    bool agrees;         /* in all that the log shows */
    bool has_same_loops; /* and the log shows which loops fused */
} GraphModel;

typedef enum {
    BOUNDARY_CALL,    /* that Inductor does not generate */
    BOUNDARY_PAIR,    /* two groups that share a buffer and did not fuse */
    BOUNDARY_COPY,    /* a kernel that computes nothing */
    BOUNDARY_PATTERN, /* several kernels, for what one could do */
} BoundaryKind;

typedef struct {
    const InductorGraph *graph;
    const SchedulerNode *node;  /* the call, or the first of the two */
    const SchedulerNode *other; /* the second, or NULL */
    bool are_siblings;          /* they only read the same buffer */
    Reason reason;
    const char *cause;   /* the key of its row among the calls or the refusals; or NULL */
    Concern concern;     /* of a call */
    const char *message; /* a clause */
    const char *detail;  /* sentences, or NULL */
    const char *raw;     /* Inductor's own words, or NULL where it gave none */
    Fix fix;
    double bytes; /* that a call moves because of it, or 0 if the log cannot tell */
    BoundaryKind kind;
    const char *routine;       /* if it is only counted, the title of that count */
    bool has_predicted_reason; /* though the boundary itself was observed */
    bool is_negligible;        /* only --between tells of it */
    const char *settings[2];   /* responsible for the refusal and for the store; or NULL */
    GraphModel *model;         /* or NULL */
    const Match *match;        /* of a pattern */
} Boundary;

/* It must stay where it is. */
typedef struct {
    Context *context;
    const Log *log; /* or NULL, for a prediction */
    const InductorGraph *graphs;
    int graph_count;
    VEC(GraphModel *) models;
    int64_t trial_budget;
    VEC(Boundary) boundaries;
    StringList missing; /* sentences on what the log lacks */
    bool has_nodes;
    bool is_brief; /* for the overview, which only counts what is routine */
} KernelReport;

/* Fails if the log has nothing of Inductor's to tell, saying how to get it. It must be freed even
 * then. Warnings are told only in the overview. */
bool kernels_report(KernelReport *report, const Log *log, Diagnostic *diagnostic);
/* The same for the kernels that the model predicts. It fails where that does. */
bool kernels_predict(KernelReport *report, const Job *job, Diagnostic *diagnostic);
void kernels_report_free(KernelReport *report);
void kernels_findings(KernelReport *kernels, Report *report);

void kernels_warnings(const Log *log, Report *report);

/* Both answer for a prediction, in words, and give the reason that keeps it apart, if any. */
bool kernels_ask_value(KernelReport *report, const char *name, Screen *screen, Reason *reason,
                       Diagnostic *diagnostic);
bool kernels_ask_between(KernelReport *report, const char *first, const char *second,
                         Screen *screen, Reason *reason, Diagnostic *diagnostic);
/* Whether --require-fused is to fail for it. */
bool boundary_is_fault(const Boundary *boundary);

/* For those. */

void boundary_print(KernelReport *report, const Boundary *boundary, Screen *screen);
/* Appends those between a graph's calls and between its loops. */
void kernels_find_boundaries(KernelReport *report, const InductorGraph *graph);

/* kernels_model.c. A new model belongs to the report. */
GraphModel *model_new(KernelReport *report);
bool model_predict(KernelReport *report, GraphModel *model, const Job *job, Diagnostic *diagnostic);
/* Appends the predicted graph's boundaries, with all that the model knows of them. */
void model_add_boundaries(KernelReport *report, GraphModel *model);
/* The node of the job's input that a node of the post-grad graph came from; or none. */
NodeId model_user_node(const GraphModel *model, const char *name);
/* The pattern that has swallowed what the node gives, or NULL. */
const Match *model_pattern_of(const GraphModel *model, const SchedulerNode *node);
/* "it is a reduction, whose result is always stored" */
const char *model_stored_words(const GraphModel *model, const SchedulerNode *node);
/* Appends those that were tried, and save something. True if another way to write it was tried,
 * whether or not that helped. */
bool model_add_fixes(const Boundary *boundary, FixList *fixes);
void model_free(GraphModel *model);

/* kernels_logged.c. Adds a logged graph's boundaries, with what a model of it can add. */
void kernels_explain_logged(KernelReport *report, const InductorGraph *graph);
void kernels_print_agreement(const KernelReport *report, Screen *screen);

Boundary kernels_explain_call(Context *context, const InductorGraph *graph,
                              const SchedulerNode *node);
/* Whether a notable fallback gives or takes what a generated node does, and so has its bytes. */
bool kernels_borders_fallback(const InductorGraph *graph, const SchedulerNode *node);
/* Fills in why two generated groups stayed apart. The refusal is NULL where Inductor was silent,
 * and the accesses are to one buffer, or NULL. */
void kernels_explain_pair(Context *context, Boundary *boundary, const Refusal *refusal,
                          const BufferAccess *first, const BufferAccess *second);

/* Listings of a KernelReport's groups: in order, and by bytes with repeats counted. */
void kernels_list_groups(const void *analysis, int room, Screen *screen);
void kernels_list_costliest(const void *analysis, int room, Screen *screen);
void kernels_add_groups(const KernelReport *report, cJSON *groups);
/* "forward, backward [0/1] of rank 2" */
const char *kernels_graph_name(Context *context, const InductorGraph *graph);
/* "forward, backward" */
const char *kernels_graph_title(Context *context, const InductorGraph *graph);
/* "mean" for aten::mean; the node's own name if its operator is not known. */
const char *kernels_node_title(const SchedulerNode *node);
/* A generated kernel's name, without its middle if it is long. */
void kernels_print_call(const char *call, Buffer *out);
/* "op1_op2 (mean, sub)" */
void kernels_print_mention(const InductorGraph *graph, int place, Buffer *out);
/* "2 generated kernels, 1 library call" */
void kernels_print_summary(const InductorGraph *graphs, int count, Buffer *out);
/* The generated kernel or the call that runs it, or NULL. */
const char *kernels_group_call(const InductorGraph *graph, const SchedulerGroup *group);
