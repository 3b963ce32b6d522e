/* Bringing two nodes of a block together without changing what the graph computes.
 *
 * The rule is PyTorch's. Nothing passes a side effect. Whatever lies between the two and depends
 * on the one that moves, by data or through memory, goes with it, and the move fails if the other
 * depends on any of that. The two themselves must not write. */
#pragma once

#include "analysis/graph/alias.h"
#include "analysis/graph/remark.h"
#include "ir/node_queue.h"

/* A set of nodes that grows during a walk, with the memory that they touch. */
typedef struct {
    int32_t node, read, write, queued; /* the stamp of the last walk that marked it */
    NodeId writer; /* the write that a node's, or a location's, membership hangs on */
} WalkMark;

typedef struct {
    VEC(WalkMark) nodes, locations;
    IdList members;
    int32_t stamp;
    NodeId at, end;  /* where it stands, and the node that it stops short of */
    NodeQueue ahead; /* what is tied to the set by data, which it skips to */
    bool visits_all; /* it no longer skips, as memory may tie any node */
} Walk;

typedef struct {
    Graph *graph;
    Aliases aliases;
    IdList side_effects; /* by block, then in order */
    Walk forward, backward;
    NodeId meeting;               /* the first that both have ahead of them */
    IdList inputs, reads, writes; /* of the node being looked at, its blocks included */
    NodeId writer;                /* the first among them that writes */
} Reorder;

void reorder_begin(Reorder *reorder, Graph *graph, AliasView view);
void reorder_end(Reorder *reorder);

/* Of a move, where `obstacle` needs the result of one of the two, and the other needs its. */
Verdict reorder_refusal(NodeId obstacle);
/* Whether `node` can be put just before `target`, from above or from below. */
Verdict reorder_check(Reorder *reorder, NodeId node, NodeId target);
/* The same, and it makes the move if it can. */
Verdict reorder_move_before(Reorder *reorder, NodeId node, NodeId target);
/* `nodes` stand in one block, in order. Leaves in the list those that depend on none of the others
 * that are left. If they are at least `least`, brings them together where the last one stands. */
bool reorder_gather(Reorder *reorder, IdList *nodes, int least);
