/* Taking apart the groups of a dump that is optimised already, so that it can be compiled again
 * for the fuser's reasons. */
#pragma once

#include "ir/text/json.h"

typedef struct {
    const char *name;  /* as a dump prints it: prim::TensorExprGroup_0 */
    IdList nodes;      /* its operators, in order */
    NodeId node;       /* the group itself */
    bool is_inductors; /* then it is named as irwhy names it: kernel 3 */
} FusedGroup;

typedef VEC(FusedGroup) GroupList;

/* Appends the graph's groups, in the order of the text. */
void groups_collect(const Graph *graph, GroupList *groups);
void groups_free(GroupList *groups);
void group_add_json(const Graph *graph, const FusedGroup *group, cJSON *object);
/* "mul, add and 3 more", with the first `named` of them. */
void nodes_print_operators(const Graph *graph, const IdList *nodes, int named, Buffer *out);

/* Nodes keep their ids. What the guards knew of the graph's inputs stays in their types.
 * Differentiable regions go too. False if there was nothing to take apart. */
bool graph_ungroup(Graph *graph);
