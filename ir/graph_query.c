/* Questions about a graph that take more than a look-up. */
#include "ir/graph.h"

BlockId node_child(const Graph *graph, NodeId node, int index)
{
    FOR_EACH_BLOCK (block, graph, node) {
        if (index-- == 0)
            return block;
    }
    return 0;
}

const Literal *node_attribute(const Graph *graph, NodeId id, const char *name)
{
    const Node *node = graph_node(graph, id);
    for (int i = 0; i < node->attribute_count; i++) {
        if (strcmp(node->attributes[i].name, name) == 0)
            return node->attributes[i].value;
    }
    return NULL;
}

int64_t node_int_attribute(const Graph *graph, NodeId node, const char *name, int64_t otherwise)
{
    const Literal *literal = node_attribute(graph, node, name);
    return literal && literal->datum.kind == DATUM_INT ? literal->datum.integer.value : otherwise;
}

const char *node_string_attribute(const Graph *graph, NodeId node, const char *name)
{
    const Literal *literal = node_attribute(graph, node, name);
    return literal && literal->datum.kind == DATUM_STRING ? literal->datum.text : NULL;
}

Position node_position(const Graph *graph, NodeId node)
{
    return (Position){graph->source, graph_node(graph, node)->line,
                      graph_node(graph, node)->column};
}

NodeId node_first_origin(const Graph *graph, NodeId node)
{
    while (graph_node(graph, node)->origin)
        node = graph_node(graph, node)->origin;
    return node;
}

bool node_has_uses(const Graph *graph, NodeId node)
{
    FOR_EACH_OUTPUT (output, graph, node) {
        if (value_use_count(graph, output))
            return true;
    }
    return false;
}

static NodeId parent(const Graph *graph, NodeId node)
{
    return block_owner(graph, node_block(graph, node));
}

NodeId node_ancestor_in(const Graph *graph, NodeId node, BlockId block)
{
    while (node && node_block(graph, node) != block)
        node = parent(graph, node);
    return node;
}

static int depth(const Graph *graph, NodeId node)
{
    int count = 0;
    while ((node = parent(graph, node)))
        count++;
    return count;
}

bool node_is_before(const Graph *graph, NodeId a, NodeId b)
{
    if (node_block(graph, a) == node_block(graph, b))
        return graph_node(graph, a)->order < graph_node(graph, b)->order;
    int lead = depth(graph, a) - depth(graph, b);
    for (int i = lead; i > 0; i--)
        a = parent(graph, a);
    for (int i = lead; i < 0; i++)
        b = parent(graph, b);
    if (a == b)
        return lead < 0;
    while (parent(graph, a) != parent(graph, b)) {
        a = parent(graph, a);
        b = parent(graph, b);
    }
    if (node_block(graph, a) != node_block(graph, b))
        return node_block(graph, a) < node_block(graph, b); /* a node's blocks are made in order */
    return graph_node(graph, a)->order < graph_node(graph, b)->order;
}

NodeId node_enclosing_group(const Graph *graph, NodeId node)
{
    for (NodeId owner; (owner = parent(graph, node)); node = owner) {
        if (node_subgraph(graph, owner) == node_block(graph, node))
            return owner;
    }
    return 0;
}

NodeId value_only_user(const Graph *graph, ValueId value)
{
    return value_use_count(graph, value) == 1
               ? use_user(graph, graph_value(graph, value)->first_use)
               : 0;
}

NodeId graph_walk(const Graph *graph, BlockId within, NodeId id, bool subgraphs)
{
    const Node *node = graph_node(graph, id);
    BlockId inner = node->first_block ? node->first_block : subgraphs ? node->subgraph : 0;
    id = node_next(graph, inner ? block_head(graph, inner) : id);
    while (!node_next(graph, id)) {
        BlockId ended = node_block(graph, id);
        if (ended == within)
            return 0;
        const Block *block = graph_block(graph, ended);
        BlockId subgraph = subgraphs ? node_subgraph(graph, block->owner) : 0;
        BlockId sibling = block->next ? block->next : subgraph != ended ? subgraph : 0;
        id = node_next(graph, sibling ? block_head(graph, sibling) : block->owner);
    }
    return id;
}
