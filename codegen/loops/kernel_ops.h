/* The operators that go into one kernel, as a run of the abstract interpreter met them.
 *
 * That run has given every tensor its sizes, strides and storage, so a view is only another way to
 * read a storage and needs no code. Only the operators that write one are listed. */
#pragma once

#include "analysis/eval/eval.h"
#include "ir/work.h"

typedef struct {
    NodeId node;
    const Overload *overload;
    const Datum *arguments; /* with the defaults filled in */
    int result_count;
    const Datum *results;
    Arena *arena; /* that holds its tensors */
} Member;

typedef struct {
    const Graph *graph;
    NodeId node; /* the group, or the only member */
    int member_count, result_count;
    const Member *members;
    const Datum *results; /* that the rest of the graph may see */
} KernelOps;

static inline KernelOps kernel_ops_of_member(const Graph *graph, const Member *member)
{
    return (KernelOps){graph, member->node, 1, member->result_count, member, member->results};
}

/* The tensor that it changes in place, or NULL. */
static inline const Tensor *member_written_tensor(const Member *member)
{
    return member->overload->written >= 0 ? member->results[0].tensor : NULL;
}

/* Whether it only makes a tensor of numbers that the run knows already, and so needs no kernel. */
bool kernel_ops_is_known(const KernelOps *ops);

/* The first value over a storage. */
typedef struct {
    ValueId value;
    const Tensor *tensor;
} Owner;

/* Makes them from the hooks of an Evaluator. Zeroed, it is ready. */
typedef struct {
    Map owners;   /* by storage */
    NodeId group; /* that the run is inside */
    VEC(Member) members;
} Collector;

/* Whether it is a fuser's group, and its subgraph is at hand. */
bool node_is_fused_group(const Graph *graph, NodeId node);

void collector_start(Collector *collector); /* before each run */
void collector_enter(Collector *collector, Evaluator *evaluator, NodeId node);
/* True if the node ends a kernel, whose operators then last until the next node is entered. */
bool collector_leave(Collector *collector, Evaluator *evaluator, NodeId node, KernelOps *ops);
const Owner *collector_owner(const Collector *collector, const Storage *storage); /* or NULL */
void collector_free(Collector *collector);

/* An argument by its name in the schema, or unknown if there is none. */
Datum member_argument(const Member *member, const char *name);
const Tensor *member_tensor(const Member *member, const char *name); /* or NULL */
/* An int, or an item of a list of them, in which a lone one serves for all. */
Size member_size(const Member *member, const char *name, int item, Size otherwise);
int64_t member_int(const Member *member, const char *name, int64_t otherwise); /* a bool too */
double member_real(const Member *member, const char *name, double otherwise);
int member_dim(const Member *member, const char *name, int rank); /* counted from the front */
