/* The shapes in one group, as expressions over the sizes of its inputs. */
#pragma once

#include "analysis/compile/compilation.h"

/* The size of an input that a symbol stands for. A derived one is two sizes broadcast together. */
typedef struct {
    ValueId input; /* a parameter or a tensor constant of the group */
    int dimension;
} SymbolOrigin;

/* Zeroed, it is ready. */
typedef struct {
    SizeScope scope;
    VEC(SymbolOrigin) origins;   /* of the scope's symbols */
    Map by_value, by_operands;   /* the symbols, of either kind */
    VEC(const SizeExpr *) named; /* the sizes that types mention, in the order of their numbers */
    Map numbers;                 /* n of SS(-n), for each of those */
} GroupShapes;

/* Runs the group on inputs of the declared types, with a symbol for each size but 1. The evaluator
 * is left holding every value of the group. The graph is not changed. */
Verdict group_shapes_infer(GroupShapes *shapes, Evaluator *evaluator, NodeId group);
/* The type of an inferred tensor. A size that has no number yet takes `*next_number`. */
const Type *group_shapes_type(GroupShapes *shapes, Context *context, const Tensor *tensor,
                              int64_t *next_number);
/* Builds the nodes that compute the `named` sizes, and appends their values. `outer` takes the
 * inputs to the values that stand for them outside the group. */
void group_shapes_build(const GroupShapes *shapes, Builder builder, const ValueMap *outer,
                        IdList *values);
void group_shapes_free(GroupShapes *shapes);
