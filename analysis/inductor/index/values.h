/* What Inductor knows of each value of the graph that it lowers, and the graph as FX counts it. */
#pragma once

#include "analysis/inductor/index/index.h"
#include "ir/datum.h"
#include "ir/graph.h"

/* Zeroed, it is empty. It may not move once it is filled. */
typedef struct {
    IndexScope scope; /* of every Size in it, and of all that is lowered from it */
    Arena arena;
    VEC(Datum) data;  /* by ValueId */
    StringList notes; /* what had to be assumed, as sentences */
} ValueTable;

/* `arguments` has a datum for each input of the graph, from which symbols take their hints; or is
 * NULL. Types that the graph declares are believed, and the rest are worked out. False, with a
 * diagnostic, if the graph cannot run. The table is to be freed either way. */
bool value_table_fill(ValueTable *table, const Graph *graph, const Datum *arguments,
                      Diagnostic *diagnostic);
void value_table_free(ValueTable *table);

/* node.meta["val"]. Constants and lists have theirs too, so this also reads a node's arguments. A
 * tensor whose shape nothing gives is `guessed`. */
static inline Datum value_table_get(const ValueTable *table, ValueId value)
{
    return value < table->data.count ? table->data.items[value] : (Datum){0};
}

/* An FX node that gives a tuple or a list is here one node with an output for each getitem, or one
 * followed by a prim::ListUnpack. Constants and lists of arguments are nodes only here. */

/* Its name in the FX graph: var_mean, where its outputs are getitem and getitem_1. */
const char *fx_node_name(const Graph *graph, NodeId node);
/* Whether FX has a getitem node for the value. */
bool fx_is_getitem(const Graph *graph, ValueId value);
/* Appends the distinct nodes that take the value, in the graph's order, looking through lists of
 * arguments. The graph's tail stands for FX's output node. */
void fx_value_users(const Graph *graph, ValueId value, IdList *users);
int fx_value_user_count(const Graph *graph, ValueId value);
/* len(node.users): for a node that gives a tuple, its getitems that are used. */
int fx_node_user_count(const Graph *graph, NodeId node);
