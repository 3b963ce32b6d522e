/* The structural difference between two graphs, which share a context.
 *
 * Names, numbering, and the order of constants or of independent nodes are no change. Nor is the
 * machinery that comes with a group (its guard, branch and fallback, its parameters and its copies
 * of constants): the group's own change stands for that. */
#pragma once

#include "analysis/explain/fusion/ungroup.h"

typedef enum { BEFORE, AFTER, SIDES } DiffSide;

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
    NodeId nodes[SIDES]; /* none on the side that lacks it */
    const char *message; /* "aten::add became aten::sub": no place, capital or full stop */
    bool with_group;     /* it only follows from a GroupChange, which says it better */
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
    IdList groups[SIDES]; /* places in the two lists of groups */
    const char *message;  /* "prim::FusionGroup_0 (mul, add) disappeared" */
    int count;            /* as a Change's */
} GroupChange;

typedef struct {
    const Graph *graphs[SIDES];
    NodeId *matches[SIDES]; /* by node, heads and tails too: the other side's, or none */
    GroupList groups[SIDES];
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
int diff_count_own_changes(const Diff *diff); /* to nodes, that are not `with_group` */

bool diff_has_kernels(const Diff *diff); /* whether a side's groups are Inductor's */

static inline bool diff_is_empty(const Diff *diff)
{
    return diff->changes.count == 0 && diff->group_changes.count == 0;
}

/* The side on which a change is shown: the second, if that has the node. */
static inline DiffSide change_side(const Change *change)
{
    return change->nodes[AFTER] ? AFTER : BEFORE;
}
