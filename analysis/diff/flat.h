/* A graph as the diff sees it: as if it had no groups, regions, guards, fallbacks or profiles.
 *
 * The nodes that are left are its items, with the heads and tails of their blocks. Constants are
 * not items, but a part of whatever uses them. */
#pragma once

#include "analysis/explain/fusion/ungroup.h"
#include "ir/hash.h"

typedef struct {
    NodeId user;
    Hash port; /* which output goes to which input */
} FlatEdge;

typedef struct {
    int place;     /* in the text, from 1; zero for a node that is no item */
    NodeId parent; /* the head of its block; for a head, the block's owner */
    NodeId region; /* the differentiable region that it is in, or none */
    int group;     /* one more than its group's place in the list, or zero */
    bool guarded;  /* it stands beside a group, in the guard's branch */
    Span users;    /* among the edges */

    /* Types and names are in none of these but `whole`, which has the types. */
    Hash op;
    Hash label;    /* with its attributes and constants */
    Hash forward;  /* with all that it is computed from */
    Hash backward; /* its label, with all that is computed from it */
    Hash ahead;    /* the operators in the next few steps from it */
    Hash behind;   /* and in the last few steps to it */
    Hash whole;    /* its forward hash, with those of all that is computed from it */
} Item;

typedef struct {
    const Graph *graph;
    IdList order;     /* of the items */
    Item *items;      /* by node */
    ValueId *sources; /* by value: the one that it only passes on, or none */
    FlatEdge *edges;
} Flat;

void flat_build(Flat *flat, const Graph *graph, const GroupList *groups);
void flat_free(Flat *flat);

/* The branch that a group stands in, or none. */
NodeId flat_branch_around(const Graph *graph, NodeId group);
/* A node's blocks and then its subgraph: the one after `block`, or the first after none. */
BlockId flat_next_block(const Graph *graph, NodeId node, BlockId block);
/* What stands for a value that no item makes, such as a constant. */
Hash flat_leaf_hash(const Graph *graph, ValueId value);
/* A node's file and line, with no column. */
Hash flat_line_hash(const Graph *graph, NodeId node);

static inline ValueId flat_source(const Flat *flat, ValueId value)
{
    return flat->sources[value] ? flat->sources[value] : value;
}

static inline ValueId flat_input(const Flat *flat, NodeId node, int index)
{
    return flat_source(flat, node_input(flat->graph, node, index));
}

/* The item that makes a value, or none. */
static inline NodeId flat_maker(const Flat *flat, ValueId value)
{
    NodeId node = value_node(flat->graph, value);
    return flat->items[node].place ? node : 0;
}

#define FOR_EACH_EDGE(edge, flat, node)                                          \
    for (const FlatEdge *edge = (flat)->edges + (flat)->items[node].users.start, \
                        *edge##_end_ = edge + (flat)->items[node].users.count;   \
         edge < edge##_end_; edge++)
