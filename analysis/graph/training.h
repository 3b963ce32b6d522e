/* Which part of a training step a graph is. No dump says so, but AOTAutograd names the inputs of
 * its graphs, and a step that was traced whole starts its backward pass from a tensor of one 1. */
#pragma once

#include "ir/graph.h"

typedef enum { TRAINING_NONE, TRAINING_FORWARD, TRAINING_BACKWARD, TRAINING_JOINT } TrainingPart;

typedef struct {
    TrainingPart part;
    NodeId seam;   /* of a joint graph: the first node of its backward pass */
    bool is_guess; /* the graph lacks one of the usual signs of where that is */
} Training;

/* Of a graph as it was read, whose nodes are in the order in which they were traced. */
Training training_find(const Graph *graph);

/* An input of the forward pass; and the gradient of one of its results. */
bool value_is_primal(const Graph *graph, ValueId value);
bool value_is_tangent(const Graph *graph, ValueId value);
bool graph_takes_primals(const Graph *graph);
bool graph_takes_tangents(const Graph *graph);
