/* Nodes of one block, taken out in its order or against it: a binary heap. */
#pragma once

#include "ir/graph.h"

/* Zeroed, it is empty and gives the earliest first. No node may move while it is in one. */
typedef struct {
    bool latest_first;
    IdList nodes;
} NodeQueue;

void node_queue_push(NodeQueue *queue, const Graph *graph, NodeId node);
/* None if it is empty. A node comes out as often as it went in. */
NodeId node_queue_pop(NodeQueue *queue, const Graph *graph);
