/* The steps of diff_graphs, and what they share. */
#pragma once

#include "analysis/diff/diff.h"
#include "analysis/diff/flat.h"

typedef struct {
    Diff *diff;
    Context *context;
    int shared_nodes; /* as diff_graphs was told */
    Flat flats[SIDES];
    NodeId *partners[SIDES]; /* the diff's matches */
    bool *regrouped[SIDES];  /* by an item's `group`: whether that has a GroupChange */
    NodeId *overtaken;       /* by node before: one that it had to follow and now precedes */
} Differ;

/* In this order, each needing those before it. */
void differ_match(Differ *differ);
void differ_compare_groups(Differ *differ);
void differ_compare_order(Differ *differ);
void differ_list_changes(Differ *differ);

/* Appends the nodes of Inductor's kernels that are the same on both sides, each beside its like. */
void differ_find_same_kernels(const Differ *differ, IdList pairs[SIDES]);
/* Matches two nodes, unless either has a match already. */
bool differ_pair(Differ *differ, NodeId before, NodeId after);

static inline const Item *differ_item(const Differ *differ, int side, NodeId node)
{
    return &differ->flats[side].items[node];
}
