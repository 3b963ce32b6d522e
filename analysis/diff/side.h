/* A diff's two sides by number, for code that treats them alike. */
#pragma once

#include "analysis/diff/diff.h"

typedef enum { BEFORE, AFTER } DiffSide;

static inline const Graph *side_graph(const Diff *diff, DiffSide side)
{
    return side == BEFORE ? diff->before : diff->after;
}

/* The node of the other side that it is matched with, or none. */
static inline NodeId side_match(const Diff *diff, DiffSide side, NodeId node)
{
    return side == BEFORE ? diff->after_of[node] : diff->before_of[node];
}

static inline const GroupList *side_groups(const Diff *diff, DiffSide side)
{
    return side == BEFORE ? &diff->groups_before : &diff->groups_after;
}

static inline const IdList *side_changed_groups(const GroupChange *change, DiffSide side)
{
    return side == BEFORE ? &change->before : &change->after;
}

static inline NodeId side_changed_node(const Change *change, DiffSide side)
{
    return side == BEFORE ? change->before : change->after;
}
