/* Why Inductor's kernels end where they do, worked out from its log. Texts are the context's. */
#pragma once

#include "analysis/graph/remark.h"
#include "analysis/logs/inductor.h"
#include "analysis/report/report.h"

/* A call that Inductor does not generate, or two groups that share a buffer and did not fuse. */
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
} Boundary;

typedef struct {
    const Log *log;
    VEC(Boundary) boundaries;
    StringList missing; /* sentences on what the log lacks */
    bool has_nodes;
    bool is_brief; /* for the overview, which only counts what is routine */
} KernelReport;

/* Fails if the log has nothing of Inductor's to tell, saying how to get it. It must be freed even
 * then. Warnings are told only in the overview. */
bool kernels_report(KernelReport *report, const Log *log, Diagnostic *diagnostic);
void kernels_report_free(KernelReport *report);
void kernels_findings(KernelReport *kernels, Report *report);

void kernels_warnings(const Log *log, Report *report);

Boundary kernels_explain_call(Context *context, const InductorGraph *graph,
                              const SchedulerNode *node);
/* Fills in why two generated groups stayed apart. The refusal is NULL where Inductor was silent,
 * and the accesses are to one buffer, or NULL. */
void kernels_explain_pair(Context *context, Boundary *boundary, const Refusal *refusal,
                          const BufferAccess *first, const BufferAccess *second);

/* A Listing of a Log's groups; and the same as JSON. */
void kernels_list_groups(const void *analysis, int room, Screen *screen);
void kernels_add_groups(const Log *log, cJSON *groups);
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
