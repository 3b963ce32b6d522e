/* What a log says of Inductor's scheduling: for each graph its scheduler nodes, the groups that
 * they fused into, and the fusions refused. Any channel may be off, so any field may be missing.
 * Texts are interned in the context, so equal ones are equal as pointers. */
#pragma once

#include "analysis/logs/log.h"
#include "analysis/report/user_source.h"

/* In the order in which Inductor logs them. */
typedef enum {
    SECTION_NONE = 0,
    SECTION_GRAPH = 1 << 0,
    SECTION_BEFORE = 1 << 1,
    SECTION_FUSION = 1 << 2,
    SECTION_AFTER = 1 << 3,
    SECTION_CODE = 1 << 4,
} InductorSections;

/* A node of the post-grad graph. */
typedef struct {
    const char *op;         /* aten::mean */
    const char *dimensions; /* its first list of numbers: "0", "1, 2" */
    UserLine line;
} Origin;

typedef struct {
    const char *buffer;
    const char *index, *ranges; /* "c0 + 128*c1" and "c0: 128, c1: 64"; NULL for all of it */
} BufferAccess;

typedef enum {
    SCHEDULED_POINTWISE,
    SCHEDULED_REDUCTION,
    SCHEDULED_LIBRARY,  /* a product or a convolution */
    SCHEDULED_FALLBACK, /* an operator that runs as it does in eager mode */
    SCHEDULED_EXTERN,   /* one of those two, or nothing: the log does not say */
    SCHEDULED_NOTHING,  /* it picks a call's result, or names a concatenation's buffer */
} ScheduledKind;

typedef struct {
    const char *name, *group_name; /* op1, and op1_op2 */
    ScheduledKind kind;
    const char *call;       /* extern_kernels.mm, or the generated kernel that holds it */
    const char *loops;      /* ([64], [128]): the outer sizes, and those reduced over */
    const char *dimensions; /* that it reduces over */
    bool on_cpu;
    StringList origins; /* names in the post-grad graph, its result's first */
    StringList ops;     /* the operator of each */
    UserLine line;
    VEC(BufferAccess) reads, writes;
    int group;
} SchedulerNode;

typedef struct {
    double bytes;
    bool is_output;
    int writer;            /* a node, or -1 */
    IdList readers;        /* nodes */
    const char *kernel;    /* the first call that is given it */
    const char *successor; /* the name under which the wrapper reuses it */
} SchedulerBuffer;

typedef struct {
    const char *name;
    IdList nodes;
    bool shares_outer_loop; /* and no more than that */
} SchedulerGroup;

typedef struct {
    const char *first, *second, *reason;
} Refusal;

/* A statement of the wrapper that runs something. */
typedef struct {
    const char *callee, *result;
    StringList ops; /* from the comment above it */
} WrapperCall;

typedef struct {
    const char *id, *function;
    const char *process; /* that logged it first, where there are several; else NULL */
    bool is_backward;
    InductorSections sections;
    VEC(Origin) origins;
    VEC(SchedulerNode) nodes; /* from the output code alone, one for each call */
    VEC(SchedulerBuffer) buffers;
    VEC(SchedulerGroup) groups;
    VEC(Refusal) refusals; /* of the last round */
    VEC(WrapperCall) calls;
    Map origin_places, node_places, buffer_places; /* by name, counting from 1 */
    Map outer_loop_groups;
} InductorGraph;

typedef struct InductorLog {
    VEC(InductorGraph) graphs;
    int cache_hits;
} InductorLog;

void inductor_log_free(InductorLog *log);

const SchedulerBuffer *inductor_buffer(const InductorGraph *graph, const char *name); /* or NULL */
int inductor_node_place(const InductorGraph *graph, Slice name);                      /* or -1 */

static inline bool inductor_is_scheduled(const InductorGraph *graph)
{
    return graph->sections & (SECTION_FUSION | SECTION_AFTER);
}

static inline const SchedulerNode *group_leader(const InductorGraph *graph,
                                                const SchedulerGroup *group)
{
    return &graph->nodes.items[group->nodes.items[0]];
}

static inline bool work_is_generated(ScheduledKind kind)
{
    return kind == SCHEDULED_POINTWISE || kind == SCHEDULED_REDUCTION;
}
