/* The structural difference between two graphs, which share a context.
 *
 * Names, numbering, and the order of constants or of independent nodes are no change. Nor is the
 * machinery that comes with a group (its guard, branch and fallback, its parameters and its copies
 * of constants): the group's own change stands for that. */
#pragma once

#include "analysis/explain/fusion/ungroup.h"

typedef enum {
    CHANGE_ADDED,
    CHANGE_REMOVED,
    CHANGE_OPERATOR,
    CHANGE_ATTRIBUTE,
    CHANGE_TYPE,
    CHANGE_INPUT,
    CHANGE_MOVED, /* into, out of or between groups, or to another block */
} ChangeKind;

typedef struct {
    ChangeKind kind;
    NodeId before, after; /* none on the side that lacks it */
    const char *message;  /* "aten::add became aten::sub": no place, capital or full stop */
    bool with_group;      /* it only follows from a GroupChange, which says it better */
    /* The same change in many layers: the first of them has their number, and the rest zero. */
    int count;
} Change;

typedef enum {
    GROUP_APPEARED,
    GROUP_DISAPPEARED,
    GROUP_CHANGED, /* it gained or lost operators, or is another fuser's */
    GROUP_SPLIT,
    GROUP_MERGED,
} GroupChangeKind;

/* The groups on both sides that are linked by the operators that they share. */
typedef struct {
    GroupChangeKind kind;
    IdList before, after; /* places in the two lists of groups */
    const char *message;  /* "prim::FusionGroup_0 (mul, add) disappeared" */
    int count;            /* as a Change's */
    int like;             /* the place of the first of its like, which may be its own */
} GroupChange;

typedef struct {
    const Graph *before, *after;
    NodeId *after_of, *before_of; /* by node, heads and tails too: its match, or none */
    GroupList groups_before, groups_after;
    VEC(Change) changes; /* in the order of the text */
    VEC(GroupChange) group_changes;
    bool ignores_fusers;
} Diff;

/* If both were compiled from one graph, `shared_nodes` is that graph's count of nodes, and they are
 * matched by provenance. Else it is zero. The graphs must outlive the diff. */
void diff_graphs(Diff *diff, const Graph *before, const Graph *after, int shared_nodes);
/* The same, but a group that has the same operators is the same, whichever fuser made it. */
void diff_graphs_of_any_fuser(Diff *diff, const Graph *before, const Graph *after,
                              int shared_nodes);
void diff_free(Diff *diff);

static inline bool diff_is_empty(const Diff *diff)
{
    return diff->changes.count == 0 && diff->group_changes.count == 0;
}
