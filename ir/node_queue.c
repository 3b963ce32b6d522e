#include "ir/node_queue.h"

static bool leads(const NodeQueue *queue, const Graph *graph, NodeId a, NodeId b)
{
    return queue->latest_first ? node_is_before(graph, b, a) : node_is_before(graph, a, b);
}

void node_queue_push(NodeQueue *queue, const Graph *graph, NodeId node)
{
    int place = queue->nodes.count;
    vec_push(&queue->nodes, node);
    NodeId *nodes = queue->nodes.items;
    for (; place && leads(queue, graph, node, nodes[(place - 1) / 2]); place = (place - 1) / 2)
        nodes[place] = nodes[(place - 1) / 2];
    nodes[place] = node;
}

NodeId node_queue_pop(NodeQueue *queue, const Graph *graph)
{
    if (!queue->nodes.count)
        return 0;
    NodeId *nodes = queue->nodes.items, first = nodes[0], last = vec_pop(&queue->nodes);
    int place = 0;
    for (int child = 1; child < queue->nodes.count; place = child, child = 2 * child + 1) {
        child +=
            child + 1 < queue->nodes.count && leads(queue, graph, nodes[child + 1], nodes[child]);
        if (!leads(queue, graph, nodes[child], last))
            break;
        nodes[place] = nodes[child];
    }
    nodes[place] = last;
    return first;
}
