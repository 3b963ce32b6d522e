/* The state of building a kernel graph, for the files that do it. */
#pragma once

#include "analysis/inductor/predict.h"
#include "analysis/stages/kernel_graph.h"
#include "ir/build.h"

typedef struct {
    KernelGraph *result;
    Graph *graph;
    const Graph *source;
    const LoweredGraph *lowered;
    int unit; /* the group of operations in hand, counting from 1 */

    /* By node of the source. */
    int *home; /* the unit that finishes it, or 0 for what is only computed where it is used */
    int *seen; /* the last walk that met it */
    bool *is_placed; /* so any further one is a copy */
    int walk;

    ValueId *outside; /* by value of the source: what stands for it between the kernels */
    ValueId *held; /* the same, inside the group that stores it, which gives it out once it is asked
                      for */
    Map parts;     /* by node and input: the value that a part of the node made of that input */

    NodeId group; /* being filled, or none */
    ValueMap inside;
    Map parameters; /* by value outside */
} Layer;

/* An input that an operation works on, for a node that a later unit finishes. */
typedef struct {
    const LoweredOperation *operation;
    NodeId user; /* that node, or the list that it takes */
    ValueId input;
} NodePart;

typedef VEC(NodePart) NodePartList;

/* Whether it loads the result of a node, or else a buffer that holds that value. */
bool layer_loads(const Layer *layer, const LoweredOperation *operation, NodeId node, ValueId value);
/* The first input that it works on and no other part has taken; else the first that it works on.
 * `found` has the parts of the kernel in hand. */
NodePart layer_find_part(const Layer *layer, const LoweredOperation *operation,
                         const NodePartList *found);
