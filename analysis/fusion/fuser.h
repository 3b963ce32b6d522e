/* The scan that PyTorch's fusers share. A policy says what may join; the scan decides in which
 * order it is asked, which shapes the groups just as much. */
#pragma once

#include "analysis/compile/compilation.h"
#include "analysis/graph/reorder.h"

typedef struct Fuser Fuser;

typedef struct {
    OpKind group_kind;
    Verdict (*check_node)(Fuser *fuser, NodeId node); /* of a plain node or one of our groups */
    /* Whether an accepted node looks for producers to take in. */
    bool (*starts_group)(Fuser *fuser, NodeId node);
    /* Of two accepted nodes in one block; or NULL. The move rule is the scan's own business. */
    Verdict (*check_merge)(Fuser *fuser, NodeId consumer, NodeId producer);
    /* May change the graph instead of merging the two, and then says true. It may be NULL. */
    bool (*make_way)(Fuser *fuser, NodeId consumer, NodeId producer);
    bool takes_lists; /* any operator brings in a list of tensors that is built for it alone */
} FusionPolicy;

/* A producer that a consumer may take in. */
typedef struct {
    const Graph *graph;
    NodeId producer;
    int input; /* of the consumer, that it makes */
} Candidate;

struct Fuser {
    Compilation *compilation;
    Graph *graph;
    const FusionPolicy *policy;
    Reorder reorder;
    NodeId first_new;      /* groups below this id came with the input, and are left alone */
    VEC(Verdict) verdicts; /* by node; `why` is NULL until it has been asked */
    RemarkList refused;    /* merges, in the current scan */
    Map obstacles;         /* by consumer and producer: what was found to run between them */
    VEC(Candidate) candidates;
};

void fuser_begin(Fuser *fuser, Compilation *compilation, const FusionPolicy *policy);
/* Leaves a remark on every node that stayed outside, and seals the groups. */
void fuser_end(Fuser *fuser);

bool fuser_owns(const Fuser *fuser, NodeId node); /* whether it is a group of this scan */
Verdict fuser_check_node(Fuser *fuser, NodeId node);
/* All that a merge asks but the move rule. */
Verdict fuser_check_merge(Fuser *fuser, NodeId consumer, NodeId producer);
/* On success `*consumer` becomes the group that holds both. */
Verdict fuser_merge(Fuser *fuser, NodeId *consumer, NodeId producer);
/* Puts a group around a node, and around its list if the policy takes that. */
NodeId fuser_group_alone(Fuser *fuser, NodeId node);
/* From the last node to the first, each takes in its producers, the latest first; and so again
 * until nothing changes. Nested blocks are left to the caller. */
void fuser_scan(Fuser *fuser, BlockId block);
/* The same with no remarks, for a scan that another will follow. */
void fuser_scan_quietly(Fuser *fuser, BlockId block);
/* Calls `fuse` on the blocks of each node of `block`. A guard's branch is passed over: it holds a
 * group that is finished, and its fallback. */
void fuser_descend(Fuser *fuser, BlockId block, void (*fuse)(Fuser *, BlockId));
/* Has one group take in all the producers that it can. */
void fuser_grow(Fuser *fuser, NodeId group);
/* Records a refusal between the two operators that it really concerns. */
void fuser_remark(Fuser *fuser, NodeId consumer, NodeId producer, ValueId link, Verdict verdict);
