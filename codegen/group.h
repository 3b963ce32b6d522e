/* A group's subgraph as lowering needs it: every value's shape, and each node reduced to one of a
 * few ways of making an element. This is where a group that has no kernel is refused. */
#pragma once

#include "analysis/eval/eval.h"
#include "codegen/recipe.h"

typedef enum {
    MEMBER_FORMULA, /* of its arguments, broadcast */
    MEMBER_EXPAND,
    MEMBER_UNSQUEEZE,
    MEMBER_CHUNK,
    MEMBER_CAT,
} MemberKind;

typedef struct {
    MemberKind kind;
    NodeId node;
    int dimension; /* that it adds, cuts or joins */
    Recipe recipe;
    const Datum *arguments; /* of a formula */
    int source_count;
    const ValueId *sources; /* of a formula: one an argument, or none if constant or not read */
} Member;

typedef struct {
    Evaluator shapes;
    VEC(Member) members; /* the nodes that compute tensors, in order */
    IdList constants;    /* the values of its tensor constants */
} Group;

/* Whatever the result, the group is to be freed. */
bool group_read(const Graph *graph, NodeId node, const Datum *inputs, const Map *tensors,
                Group *group, Diagnostic *reason);
void group_free(Group *group);

/* A number that the group takes is a tensor with no dimensions here. */
const Tensor *group_tensor(const Group *group, ValueId value);
/* The dtype in which a kernel is handed a number. */
Dtype group_number_dtype(Datum number);
