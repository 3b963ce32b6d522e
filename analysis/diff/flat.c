#include "analysis/diff/flat.h"

#include "analysis/graph/effects.h"

enum { NEAR_STEPS = 3 };

Hash flat_line_hash(const Graph *graph, NodeId node)
{
    const char *location = graph_node(graph, node)->location;
    const char *column = location ? strrchr(location, ':') : NULL;
    return column ? hash_bytes(location, column - location) : hash_text(location);
}

static Hash attributes_hash(const Graph *graph, NodeId id)
{
    const Node *node = graph_node(graph, id);
    Hash sum = 0;
    for (int i = 0; i < node->attribute_count; i++)
        sum += hash_mix(hash_text(node->attributes[i].name),
                        hash_text(node->attributes[i].value->text));
    return sum;
}

Hash flat_leaf_hash(const Graph *graph, ValueId value)
{
    Hash kind = hash_mix(value_type(graph, value)->kind, graph_value(graph, value)->index);
    return hash_mix(kind, attributes_hash(graph, value_node(graph, value)));
}

BlockId flat_next_block(const Graph *graph, NodeId node, BlockId block)
{
    if (block && block == node_subgraph(graph, node))
        return 0;
    BlockId next = block ? graph_block(graph, block)->next : graph_node(graph, node)->first_block;
    return next ? next : node_subgraph(graph, node);
}

static bool is_guarded_branch(const Graph *graph, NodeId node)
{
    BlockId block = graph_node(graph, node)->first_block;
    if (!block || node_input_count(graph, node) == 0 || !node_guard_of_branch(graph, node))
        return false;
    FOR_EACH_NODE (inner, graph, block) {
        if (node_subgraph(graph, inner) || graph_node(graph, inner)->subgraph_missing)
            return true;
    }
    return false;
}

NodeId flat_branch_around(const Graph *graph, NodeId group)
{
    NodeId owner = block_owner(graph, node_block(graph, group));
    bool guarded = owner && node_input_count(graph, owner) && node_guard_of_branch(graph, owner);
    return guarded ? owner : 0;
}

/* Whether it hands on its inputs, and tells nothing that the program itself asks. */
static bool only_observes(const Graph *graph, NodeId node)
{
    if (!node_is_guard(graph, node))
        return node_kind(graph, node) == PRIM_PROFILE ||
               strcmp(node_op_name(graph, node), "prim::profile_ivalue") == 0;
    int count = node_output_count(graph, node);
    NodeId user = count ? value_only_user(graph, node_output(graph, node, count - 1)) : 0;
    return user && is_guarded_branch(graph, user);
}

/* Has the first `count` outputs of one node stand for the inputs of another. */
static void pass_on(Flat *flat, NodeId from, NodeId to, int count)
{
    for (int i = 0; i < MIN(count, node_input_count(flat->graph, from)); i++)
        flat->sources[node_output(flat->graph, to, i)] = flat_input(flat, from, i);
}

static void add_item(Flat *flat, NodeId node, Item item)
{
    vec_push(&flat->order, node);
    item.place = flat->order.count;
    flat->items[node] = item;
}

static void add_nodes(Flat *flat, BlockId block, Item setting);

static void add_block(Flat *flat, BlockId block, Item setting)
{
    setting.parent = block_owner(flat->graph, block);
    add_item(flat, block_head(flat->graph, block), setting);
    setting.parent = block_head(flat->graph, block);
    add_nodes(flat, block, setting);
    add_item(flat, block_tail(flat->graph, block), setting);
}

static void look_through(Flat *flat, NodeId node, BlockId block, Item setting)
{
    const Graph *graph = flat->graph;
    pass_on(flat, node, block_head(graph, block), block_parameter_count(graph, block));
    add_nodes(flat, block, setting);
    pass_on(flat, block_tail(graph, block), node, node_output_count(graph, node));
}

static void add_node(Flat *flat, NodeId node, Item setting)
{
    const Graph *graph = flat->graph;
    BlockId subgraph = node_subgraph(graph, node);
    bool is_region = node_kind(graph, node) == PRIM_DIFFERENTIABLE_GRAPH;
    if (flat->items[node].group)
        setting.group = flat->items[node].group;

    if (only_observes(graph, node)) {
        pass_on(flat, node, node, node_output_count(graph, node) - node_is_guard(graph, node));
    } else if (is_guarded_branch(graph, node)) {
        setting.guarded = true;
        look_through(flat, node, node_child(graph, node, 0), setting);
    } else if (subgraph && (is_region || node_is_fusion_group(graph, node))) {
        setting.guarded = false;
        setting.region = is_region ? node : setting.region;
        look_through(flat, node, subgraph, setting);
    } else {
        add_item(flat, node, setting);
        for (BlockId block = 0; (block = flat_next_block(graph, node, block));)
            add_block(flat, block, setting);
    }
}

/* Each takes its parent, region and group from `setting`. */
static void add_nodes(Flat *flat, BlockId block, Item setting)
{
    FOR_EACH_NODE (node, flat->graph, block) {
        if (node_kind(flat->graph, node) != PRIM_CONSTANT)
            add_node(flat, node, setting);
    }
}

static Hash port_of(const Flat *flat, ValueId input, int index)
{
    return hash_mix(graph_value(flat->graph, input)->index, index);
}

static void link_users(Flat *flat)
{
    FOR_EACH (node, &flat->order) {
        FOR_EACH_INPUT (input, flat->graph, *node)
            flat->items[flat_maker(flat, flat_source(flat, input))].users.capacity++;
    }
    int total = 0;
    FOR_EACH (node, &flat->order) {
        flat->items[*node].users.start = total;
        total += flat->items[*node].users.capacity;
    }
    flat->edges = NEW(FlatEdge, total + 1);
    FOR_EACH (node, &flat->order) {
        for (int i = 0; i < node_input_count(flat->graph, *node); i++) {
            ValueId input = flat_input(flat, *node, i);
            if (!flat_maker(flat, input))
                continue;
            Span *users = &flat->items[flat_maker(flat, input)].users;
            flat->edges[users->start + users->count++] = (FlatEdge){*node, port_of(flat, input, i)};
        }
    }
}

/* A block starts from its owner's hash, and adds its own to that when it ends. */
static void hash_forwards(Flat *flat, NodeId node)
{
    const Graph *graph = flat->graph;
    Item *item = &flat->items[node];
    item->ahead = item->behind = item->op = hash_text(node_op_name(graph, node));
    item->label = hash_mix(item->op, attributes_hash(graph, node));
    bool is_head = !node_previous(graph, node);
    Hash inputs = is_head ? flat->items[item->parent].forward : 0;
    for (int i = 0; i < node_input_count(graph, node); i++) {
        ValueId input = flat_input(flat, node, i);
        NodeId maker = flat_maker(flat, input);
        if (maker) {
            inputs += hash_mix(flat->items[maker].forward, port_of(flat, input, i));
        } else {
            item->label += hash_mix(flat_leaf_hash(graph, input), i);
            item->whole += hash_mix(hash_text(value_type(graph, input)->text), i);
        }
    }
    item->forward = hash_mix(item->label, inputs);
    NodeId owner = node_next(graph, node) ? 0 : flat->items[item->parent].parent;
    if (owner)
        flat->items[owner].forward = hash_mix(flat->items[owner].forward, item->forward);
}

static void hash_backwards(Flat *flat, NodeId node)
{
    const Graph *graph = flat->graph;
    Item *item = &flat->items[node];
    item->backward = item->label;
    item->whole = hash_mix(item->whole, item->forward);
    item->whole = hash_mix(item->whole, flat->items[item->parent].forward);
    FOR_EACH_OUTPUT (output, graph, node)
        item->whole = hash_mix(item->whole, hash_text(value_type(graph, output)->text));
    FOR_EACH_EDGE (edge, flat, node) {
        item->backward += hash_mix(flat->items[edge->user].backward, edge->port);
        item->whole += hash_mix(flat->items[edge->user].whole, edge->port);
    }
}

/* Each sweep reads only the items that it has yet to reach, which are still a step short. */
static void hash_one_step_further(Flat *flat)
{
    FOR_EACH (node, &flat->order) {
        Item *item = &flat->items[*node];
        item->ahead = item->op;
        FOR_EACH_EDGE (edge, flat, *node)
            item->ahead += hash_mix(flat->items[edge->user].ahead, edge->port);
    }
    for (int place = flat->order.count - 1; place >= 0; place--) {
        NodeId node = flat->order.items[place];
        Item *item = &flat->items[node];
        item->behind = item->op;
        FOR_EACH_INPUT (input, flat->graph, node)
            item->behind = hash_mix(item->behind,
                                    flat->items[flat_maker(flat, flat_source(flat, input))].behind);
    }
}

void flat_build(Flat *flat, const Graph *graph, const GroupList *groups)
{
    *flat = (Flat){graph, .items = NEW(Item, graph->nodes.count),
                   .sources = NEW(ValueId, graph->values.count + 1)};
    for (int i = 0; i < groups->count; i++)
        flat->items[groups->items[i].node].group = i + 1;
    add_block(flat, graph->root, (Item){0});
    link_users(flat);
    FOR_EACH (node, &flat->order)
        hash_forwards(flat, *node);
    for (int i = flat->order.count - 1; i >= 0; i--)
        hash_backwards(flat, flat->order.items[i]);
    for (int step = 0; step < NEAR_STEPS; step++)
        hash_one_step_further(flat);
}

void flat_free(Flat *flat)
{
    vec_free(&flat->order);
    free(flat->items);
    free(flat->sources);
    free(flat->edges);
}
