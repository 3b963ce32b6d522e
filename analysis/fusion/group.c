#include "analysis/fusion/group.h"

#include "analysis/graph/edit.h"

/* Names are a subgraph's own, so a value's twin on the other side can have the same. */
static ValueId add_twin(Graph *graph, NodeId node, ValueId model)
{
    ValueId twin = node_add_output(graph, node, value_type(graph, model));
    graph_value(graph, twin)->name = value_name(graph, model);
    graph_value(graph, twin)->needs_name = graph_value(graph, model)->needs_name;
    return twin;
}

static int input_index(const Graph *graph, NodeId node, ValueId value)
{
    for (int i = 0; i < node_input_count(graph, node); i++) {
        if (node_input(graph, node, i) == value)
            return i;
    }
    return -1;
}

/* The parameter that stands for an outer value, which is added if there is none. */
static ValueId group_parameter(Graph *graph, NodeId group, ValueId outer)
{
    BlockId body = node_subgraph(graph, group);
    int index = input_index(graph, group, outer);
    if (index >= 0)
        return block_parameter(graph, body, index);
    node_add_input(graph, group, outer);
    return add_twin(graph, block_head(graph, body), outer);
}

/* For a value whose node has just moved in: the group no longer takes it, and gives it out if
 * anything outside still wants it. */
static void internalise(Graph *graph, NodeId group, ValueId value)
{
    BlockId body = node_subgraph(graph, group);
    int index = input_index(graph, group, value);
    ValueId inner = value;
    if (value_use_count(graph, value) > (index >= 0)) {
        inner = add_twin(graph, group, value);
        value_swap_definitions(graph, value, inner);
        node_add_input(graph, block_tail(graph, body), inner);
    }
    if (index >= 0) {
        node_remove_input(graph, group, index);
        value_replace_uses(graph, block_parameter(graph, body, index), inner);
        node_remove_output(graph, block_head(graph, body), index);
    }
}

static void absorb_node(Graph *graph, NodeId group, NodeId node)
{
    node_move_before(graph, node, node_next(graph, block_head(graph, node_subgraph(graph, group))));
    FOR_EACH_OUTPUT (output, graph, node)
        internalise(graph, group, output);
    for (int i = 0; i < node_input_count(graph, node); i++) {
        ValueId input = node_input(graph, node, i);
        if (!value_is_constant(graph, input))
            node_set_input(graph, node, i, group_parameter(graph, group, input));
    }
}

NodeId group_around(Graph *graph, NodeId node, OpKind kind)
{
    NodeId group = build_node((Builder){graph, node_next(graph, node), 0}, kind);
    node_add_subgraph(graph, group);
    absorb_node(graph, group, node);
    return group;
}

void group_absorb(Graph *graph, NodeId group, NodeId node)
{
    NodeId end = node_previous(graph, node);
    if (node_kind(graph, node) == node_kind(graph, group))
        group_dissolve(graph, node);
    while (node_previous(graph, group) != end)
        absorb_node(graph, group, node_previous(graph, group));
}

/* The outer value for an inner one, which the group gives out if it did not. */
static ValueId externalise(Graph *graph, NodeId group, ValueId inner)
{
    BlockId body = node_subgraph(graph, group);
    if (value_node(graph, inner) == block_head(graph, body))
        return node_input(graph, group, graph_value(graph, inner)->index);
    int index = input_index(graph, block_tail(graph, body), inner);
    if (index >= 0)
        return node_output(graph, group, index);
    node_add_input(graph, block_tail(graph, body), inner);
    return add_twin(graph, group, inner);
}

void group_release(Graph *graph, NodeId group, NodeId node)
{
    BlockId body = node_subgraph(graph, group);
    node_move_before(graph, node, node_next(graph, group));
    FOR_EACH_OUTPUT (output, graph, node) {
        int index = input_index(graph, block_tail(graph, body), output);
        if (index < 0)
            continue;
        value_swap_definitions(graph, node_output(graph, group, index), output);
        group_remove_output(graph, group, index);
    }
    for (int i = 0; i < node_input_count(graph, node); i++) {
        ValueId inner = node_input(graph, node, i);
        if (node_block(graph, value_node(graph, inner)) == body)
            node_set_input(graph, node, i, externalise(graph, group, inner));
    }
}

void group_seal(Graph *graph, NodeId group)
{
    BlockId body = node_subgraph(graph, group);
    NodeId first = node_next(graph, block_head(graph, body));
    ValueMap copies = {.keeps_names = true};
    for (NodeId node = first; node; node = node_next(graph, node)) {
        for (int i = 0; i < node_input_count(graph, node); i++) {
            ValueId input = node_input(graph, node, i);
            if (node_block(graph, value_node(graph, input)) == body)
                continue;
            if (value_map_get(&copies, input) == input)
                node_copy(graph, first, graph, value_node(graph, input), &copies);
            node_set_input(graph, node, i, value_map_get(&copies, input));
        }
    }
    value_map_free(&copies);
    constants_pool(graph, body, NULL, NULL);
}

static bool returns_before(const Graph *graph, BlockId body, int index)
{
    return input_index(graph, block_tail(graph, body), block_result(graph, body, index)) < index;
}

void group_dissolve(Graph *graph, NodeId group)
{
    BlockId body = node_subgraph(graph, group);
    for (int i = 0; i < node_output_count(graph, group); i++) {
        ValueId outer = node_output(graph, group, i), inner = block_result(graph, body, i);
        /* A dump may return a parameter, or one value twice. */
        if (value_node(graph, inner) == block_head(graph, body) || returns_before(graph, body, i))
            continue;
        value_swap_definitions(graph, outer, inner);
        value_replace_uses(graph, inner, outer);
    }
    node_inline(graph, group, body);
}

Graph *group_as_graph(const Graph *graph, NodeId group, int input_count)
{
    Graph *own = graph_new(graph->context);
    ValueMap copies = {.keeps_names = true};
    own->source = graph->source;
    own->next_number = graph->next_number;
    block_copy(own, own->root, graph, node_subgraph(graph, group), &copies);
    value_map_free(&copies);
    while (block_parameter_count(own, own->root) > input_count)
        node_remove_output(own, block_head(own, own->root),
                           block_parameter_count(own, own->root) - 1);
    types_erase(own, own->root);
    return own;
}

void group_remove_output(Graph *graph, NodeId group, int index)
{
    node_remove_input(graph, block_tail(graph, node_subgraph(graph, group)), index);
    node_remove_output(graph, group, index);
}

bool node_does_work(const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    return kind != PRIM_CONSTANT && kind != PRIM_LIST_CONSTRUCT && kind != PRIM_PROFILE;
}

int group_size(const Graph *graph, NodeId group)
{
    int size = 0;
    FOR_EACH_NODE_DEEP (node, graph, node_subgraph(graph, group), false)
        size += node_does_work(graph, node);
    return size;
}

NodeId value_maker(const Graph *graph, ValueId value)
{
    BlockId body = node_subgraph(graph, value_node(graph, value));
    return body ? value_maker(graph, block_result(graph, body, graph_value(graph, value)->index))
                : value_node(graph, value);
}

NodeId value_user_within(const Graph *graph, ValueId value, NodeId user)
{
    int index = node_subgraph(graph, user) ? input_index(graph, user, value) : -1;
    if (index < 0)
        return user;
    ValueId parameter = block_parameter(graph, node_subgraph(graph, user), index);
    NodeId first = 0;
    FOR_EACH_USE (use, graph, parameter) {
        if (!first || node_is_before(graph, use_user(graph, use), first))
            first = use_user(graph, use);
    }
    return first ? value_user_within(graph, parameter, first) : user;
}
