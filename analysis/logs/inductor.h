/* What Inductor wrote of its work, in a log, a trace or its own files: for each graph its scheduler
 * nodes, the groups that they fused into, the fusions refused, and the calls of its wrapper. Any of
 * those may be absent, so any field may be missing.
 *
 *     group -> nodes -> origins (the post-grad graph's nodes) -> the user's lines
 *
 * Texts are interned in the context, so equal ones are equal as pointers. */
#pragma once

#include "analysis/logs/inductor_tables.h"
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

typedef struct {
    Dtype dtype;
    const char *sizes; /* "s77, 64" */
    double bytes;      /* with each symbol as it was in the call that compiled; or 0 */
} LoggedTensor;

/* A node of the post-grad graph. One that picks from a tuple counts as the node that made it. */
typedef struct {
    const char *name;       /* mean_1 */
    const char *op;         /* aten::mean */
    const char *dimensions; /* its first list of numbers: "0", "1, 2" */
    UserLine line;
    LoggedTensor result;              /* the first of several */
    int first_operand, operand_count; /* among the graph's */
    NodeId node;                      /* in a prediction's post-grad graph; else none */
} Origin;

/* A tensor that the post-grad graph passes on. */
typedef struct {
    int origin; /* or -1 */
    int buffer; /* for an input or a constant; else -1 */
} GraphOperand;

typedef struct {
    const char *buffer;
    const char *index, *ranges; /* "c0 + 128*c1" and "c0: 128, c1: 64"; NULL for all of it */
} BufferAccess;

typedef struct {
    const char *name, *group_name; /* op1, and op1_op2 */
    ScheduledKind kind;
    const char *call;       /* extern_kernels.mm, or the generated kernel that holds it */
    CallKind call_kind;     /* of a library call or a fallback */
    int launch;             /* its call in the wrapper, counting from 1; or 0 */
    const char *last_step;  /* of its loop's body: "tanh" */
    const char *loops;      /* ([64], [128]): the outer sizes, and those reduced over */
    const char *dimensions; /* that it reduces over */
    bool on_cpu;
    StringList origins; /* names in the post-grad graph, its result's first */
    StringList ops;     /* the operator of each */
    UserLine line;
    VEC(BufferAccess) reads, writes;
    int group; /* -1 for a prediction's node that is dead, and so has no accesses */
} SchedulerNode;

typedef struct {
    const char *name;
    LoggedTensor tensor;
    bool is_complex; /* which may be known where the dtype is not */
    bool is_output;
    int writer;             /* a node, the first if several write; or -1 */
    IdList readers;         /* nodes */
    const char *why_stored; /* a clause, if it is predicted */

    /* From the wrapper. */
    int launch;                     /* the call that fills it, counting from 1; or 0 */
    const char *reused, *successor; /* the names that its memory has before and after */
    const char *whole;              /* the tuple or the concatenation that it is a part of */
} SchedulerBuffer;

typedef struct {
    const char *name;
    IdList nodes;
    bool shares_outer_loop; /* and no more than that */
    double bytes;           /* of the buffers that it reads and leaves, each whole; or 0 */
} SchedulerGroup;

typedef struct {
    const char *first, *second; /* groups, or buffers that they write */
    RefusalKind kind;
    const char *words;  /* Inductor's own, or NULL */
    const char *buffer; /* that the check stumbled on, if it is predicted */
} Refusal;

typedef enum { USE_UNKNOWN = '?', USE_READ = 'r', USE_WRITE = 'w', USE_BOTH = 'b' } BufferUse;

typedef struct {
    const char *buffer;
    int position; /* among the call's arguments, or -1 */
    BufferUse use;
} WrapperArgument;

/* A statement of the wrapper that runs something. */
typedef struct {
    const char *callee; /* it has a dot, unless it is a generated kernel */
    const char *handle; /* by which provenance tracking knows it, or NULL */
    VEC(WrapperArgument) arguments;
    StringList ops; /* from the comment above it */
    IdList origins; /* in the graph's order */
    UserLine line;  /* from a stack that provenance tracking kept */
    int order;      /* in which it runs */
    bool is_in_partition;
} WrapperCall;

typedef struct {
    const char *name;
    const char *uses; /* a BufferUse for each parameter; or NULL */
    IdList origins;   /* of its first launch */
} KernelDefinition;

typedef struct {
    const char *id, *function;
    const char *process; /* that logged it first, where there are several; else NULL */
    const char *file;    /* or debug folder, where it came from one and not from a log */
    const char *aot_id;  /* "0_backward", or NULL */
    int writer;          /* among the log's */
    bool is_backward;
    bool is_predicted; /* by irscope's model, and not read from a log */
    InductorSections sections;
    bool has_whole_wrapper;
    bool has_inferred_origins; /* some kernel's were told from the buffers that it writes */
    int partition_count;       /* of CUDA graphs */
    Buffer text;               /* of the post-grad graph, if there was room for it */
    VEC(Origin) origins;
    VEC(GraphOperand) operands, outputs;
    VEC(SchedulerNode) nodes; /* from the output code alone, one for each call */
    VEC(SchedulerBuffer) buffers;
    VEC(SchedulerGroup) groups;
    VEC(Refusal) refusals; /* of the last round */
    VEC(WrapperCall) calls;
    VEC(KernelDefinition) kernels;
    StringList returned; /* by the wrapper: for each of the graph's outputs a buffer, or NULL */
    Map origin_places, node_places, buffer_places, kernel_places; /* by name, counting from 1 */
    Map outer_loop_groups;
    Map hints; /* for a symbol, the name of the input that gives it; for that input, its digits */
} InductorGraph;

/* One cause at one line, with its repeats counted. */
typedef struct {
    WarningKind kind;
    const char *words;   /* its first line */
    const char *subject; /* the tensor, operator or number that it names; or NULL */
    const char *id;      /* of the first compilation to give it, or NULL */
    UserLine line;
    int count;
} InductorWarning;

typedef struct InductorLog {
    VEC(InductorGraph) graphs;
    VEC(InductorWarning) warnings;
    int cache_hits;
} InductorLog;

void inductor_graph_free(InductorGraph *graph);
void inductor_log_free(InductorLog *log);

const SchedulerBuffer *inductor_buffer(const InductorGraph *graph, const char *name); /* or NULL */
int inductor_node_place(const InductorGraph *graph, Slice name);                      /* or -1 */
const Origin *inductor_origin(const InductorGraph *graph, const char *name);          /* or NULL */
/* Appends the distinct lines that a group's nodes come from, in order. Where they are all a
 * library's, the user's line that calls it comes first, if it is known. */
void inductor_group_lines(const InductorGraph *graph, const SchedulerGroup *group,
                          StringList *locations);
/* That of its reduction, if it has one. */
ScheduledKind inductor_group_kind(const InductorGraph *graph, const SchedulerGroup *group);
bool inductor_is_on_cpu(const InductorGraph *graph); /* all its scheduler's nodes are */
/* What a size with symbols was in the call that compiled. False if the log does not tell. */
bool inductor_hinted_size(const InductorGraph *graph, Slice text, Size *size);
/* For a graph's file in a debug folder, a file beside it that has its kernels; else NULL. */
const char *inductor_kernels_beside(Context *context, const char *path);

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

/* A call that only gives a tensor another shape or dtype, or a node that launches nothing. */
static inline bool node_moves_nothing(const SchedulerNode *node)
{
    return node->kind == SCHEDULED_NOTHING ||
           (node->kind == SCHEDULED_FALLBACK && node->call_kind == CALL_VIEW);
}
