/* Building and changing a graph. */
#include "ir/graph.h"

#include <assert.h>

static int compare_ids(const void *left, const void *right)
{
    return *(const int32_t *)left - *(const int32_t *)right;
}

void id_list_sort_distinct(IdList *ids)
{
    int kept = 0;
    vec_sort(ids, compare_ids);
    FOR_EACH (id, ids) {
        if (!kept || ids->items[kept - 1] != *id)
            ids->items[kept++] = *id;
    }
    ids->count = kept;
}

#define ORDER_END (INT64_C(1) << 62)
#define ORDER_STEP (INT64_C(1) << 24)

static NodeId allocate_node(Graph *graph, const Operator *op)
{
    vec_push(&graph->nodes, (Node){.op = op});
    return graph->nodes.count - 1;
}

static BlockId allocate_block(Graph *graph, NodeId owner)
{
    NodeId head = allocate_node(graph, operator_of(graph->context, PRIM_PARAM));
    NodeId tail = allocate_node(graph, operator_of(graph->context, PRIM_RETURN));
    BlockId block = graph->blocks.count;
    vec_push(&graph->blocks, (Block){owner, head, tail, 0});
    graph_node(graph, head)->block = graph_node(graph, tail)->block = block;
    graph_node(graph, head)->next = tail;
    graph_node(graph, tail)->previous = head;
    graph_node(graph, tail)->order = ORDER_END;
    return block;
}

Graph *graph_new(Context *context)
{
    Graph *graph = NEW(Graph, 1);
    graph->context = context;
    allocate_node(graph, operator_of(context, PRIM_PARAM));
    vec_extend(&graph->values, 1);
    vec_extend(&graph->uses, 1);
    vec_extend(&graph->blocks, 1);
    vec_extend(&graph->outputs, 1);
    graph->root = allocate_block(graph, 0);
    return graph;
}

#define UNSHARE(vec)                                                                               \
    ((vec)->capacity = (vec)->count,                                                               \
     (vec)->items = memcpy(memory_resize(NULL, sizeof *(vec)->items * (vec)->count), (vec)->items, \
                           sizeof *(vec)->items * (vec)->count))

Graph *graph_clone(const Graph *graph)
{
    Graph *clone = NEW(Graph, 1);
    *clone = *graph;
    UNSHARE(&clone->nodes);
    UNSHARE(&clone->values);
    UNSHARE(&clone->uses);
    UNSHARE(&clone->blocks);
    UNSHARE(&clone->outputs);
    return clone;
}

void graph_free(Graph *graph)
{
    if (!graph)
        return;
    vec_free(&graph->nodes);
    vec_free(&graph->values);
    vec_free(&graph->uses);
    vec_free(&graph->blocks);
    vec_free(&graph->outputs);
    free(graph);
}

/* Spreads out the keys after `first`, over the nearest stretch that is sparse enough. This is
 * Dietz and Sleator's scheme: a crowded spot costs a logarithm, not a pass over the block. */
static void spread_order(Graph *graph, NodeId first)
{
    int64_t count = 1, gap = 0;
    for (NodeId last = node_next(graph, first);; count++) {
        gap = graph_node(graph, last)->order - graph_node(graph, first)->order;
        if (gap > 4 * count * count)
            break;
        if (node_next(graph, last))
            last = node_next(graph, last);
        else
            first = node_previous(graph, first);
    }
    int64_t order = graph_node(graph, first)->order, step = MIN(gap / count, ORDER_STEP);
    for (NodeId node = node_next(graph, first); --count > 0; node = node_next(graph, node))
        graph_node(graph, node)->order = order += step;
}

static void link_before(Graph *graph, NodeId id, NodeId place)
{
    Node *node = graph_node(graph, id), *after = graph_node(graph, place);
    Node *before = graph_node(graph, after->previous);
    if (after->order - before->order < 2)
        spread_order(graph, after->previous);
    node->order = before->order + MIN((after->order - before->order) / 2, ORDER_STEP);
    node->block = after->block;
    node->previous = after->previous;
    node->next = place;
    before->next = after->previous = id;
}

static void unlink_node(Graph *graph, NodeId id)
{
    Node *node = graph_node(graph, id);
    graph_node(graph, node->previous)->next = node->next;
    graph_node(graph, node->next)->previous = node->previous;
    node->block = 0;
}

NodeId node_new(Graph *graph, const Operator *op, NodeId place, NodeId origin)
{
    NodeId id = allocate_node(graph, op);
    Node *node = graph_node(graph, id);
    const Node *model = graph_node(graph, origin);
    node->origin = origin;
    node->scope = model->scope;
    node->location = model->location;
    node->line = model->line;
    node->column = model->column;
    link_before(graph, id, place);
    return id;
}

void node_move_before(Graph *graph, NodeId node, NodeId place)
{
    if (node == place)
        return;
    unlink_node(graph, node);
    link_before(graph, node, place);
}

static void link_use(Graph *graph, UseId id, NodeId user, ValueId value_id)
{
    Value *value = graph_value(graph, value_id);
    graph->uses.items[id] = (Use){value_id, user, 0, value->first_use};
    if (value->first_use)
        graph->uses.items[value->first_use].previous = id;
    value->first_use = id;
    value->use_count++;
}

static void unlink_use(Graph *graph, UseId id)
{
    const Use *use = &graph->uses.items[id];
    Value *value = graph_value(graph, use->value);
    if (use->previous)
        graph->uses.items[use->previous].next = use->next;
    else
        value->first_use = use->next;
    if (use->next)
        graph->uses.items[use->next].previous = use->previous;
    value->use_count--;
}

static void move_use(Graph *graph, UseId from, UseId to)
{
    Use use = graph->uses.items[from];
    unlink_use(graph, from);
    link_use(graph, to, use.user, use.value);
}

static void drop_inputs(Graph *graph, NodeId node)
{
    const Span *inputs = &graph_node(graph, node)->inputs;
    for (int i = 0; i < inputs->count; i++)
        unlink_use(graph, inputs->start + i);
}

static void remove_contents(Graph *graph, BlockId block)
{
    drop_inputs(graph, block_tail(graph, block));
    FOR_EACH_NODE_REVERSED (node, graph, block)
        node_remove(graph, node);
    graph_node(graph, block_head(graph, block))->block = 0;
    graph_node(graph, block_tail(graph, block))->block = 0;
}

void node_remove(Graph *graph, NodeId node)
{
    assert(!node_has_uses(graph, node));
    FOR_EACH_BLOCK (block, graph, node)
        remove_contents(graph, block);
    if (node_subgraph(graph, node))
        remove_contents(graph, node_subgraph(graph, node));
    drop_inputs(graph, node);
    unlink_node(graph, node);
}

/* Makes room for one more item in an array of `*length`. A span at the end grows in place, and
 * any other moves there with room to spare. Gives the old start. */
static int32_t widen(Span *span, int *length)
{
    int32_t old_start = span->start;
    if (span->count < span->capacity)
        return old_start;
    if (span->start + span->capacity == *length) {
        span->capacity++;
    } else {
        span->start = *length;
        span->capacity = span->count * 2 + 1;
    }
    *length = span->start + span->capacity;
    return old_start;
}

void node_add_input(Graph *graph, NodeId node, ValueId value)
{
    Span *inputs = &graph_node(graph, node)->inputs;
    int length = graph->uses.count;
    UseId old_start = widen(inputs, &length);
    vec_extend(&graph->uses, length);
    for (int i = 0; old_start != inputs->start && i < inputs->count; i++)
        move_use(graph, old_start + i, inputs->start + i);
    link_use(graph, inputs->start + inputs->count++, node, value);
}

void use_set_value(Graph *graph, UseId use, ValueId value)
{
    unlink_use(graph, use);
    link_use(graph, use, use_user(graph, use), value);
}

void node_set_input(Graph *graph, NodeId node, int index, ValueId value)
{
    use_set_value(graph, graph_node(graph, node)->inputs.start + index, value);
}

void node_remove_input(Graph *graph, NodeId node, int index)
{
    Span *inputs = &graph_node(graph, node)->inputs;
    unlink_use(graph, inputs->start + index);
    for (int i = index + 1; i < inputs->count; i++)
        move_use(graph, inputs->start + i, inputs->start + i - 1);
    inputs->count--;
}

void node_adopt_output(Graph *graph, NodeId node, ValueId value)
{
    Span *outputs = &graph_node(graph, node)->outputs;
    int length = graph->outputs.count;
    int32_t old_start = widen(outputs, &length);
    vec_extend(&graph->outputs, length);
    for (int i = 0; old_start != outputs->start && i < outputs->count; i++)
        graph->outputs.items[outputs->start + i] = graph->outputs.items[old_start + i];
    graph_value(graph, value)->node = node;
    graph_value(graph, value)->index = outputs->count;
    graph->outputs.items[outputs->start + outputs->count++] = value;
}

ValueId node_add_output(Graph *graph, NodeId node, const Type *type)
{
    ValueId value = graph->values.count;
    vec_push(&graph->values, (Value){.type = type, .needs_name = true});
    node_adopt_output(graph, node, value);
    return value;
}

void node_remove_output(Graph *graph, NodeId node, int index)
{
    Span *outputs = &graph_node(graph, node)->outputs;
    ValueId *values = &graph->outputs.items[outputs->start];
    outputs->count--;
    for (int i = index; i < outputs->count; i++) {
        values[i] = values[i + 1];
        graph_value(graph, values[i])->index = i;
    }
}

void node_remove_attribute(Graph *graph, NodeId id, const char *name)
{
    if (!node_attribute(graph, id, name))
        return;
    Node *node = graph_node(graph, id);
    Attribute *kept = ARENA_NEW(&graph->context->arena, Attribute, node->attribute_count);
    uint16_t count = 0;
    for (int i = 0; i < node->attribute_count; i++) {
        if (strcmp(node->attributes[i].name, name) != 0)
            kept[count++] = node->attributes[i];
    }
    node->attributes = kept;
    node->attribute_count = count;
}

void node_set_attribute(Graph *graph, NodeId id, const char *name, const Literal *value)
{
    Node *node = graph_node(graph, id);
    Attribute *attributes = ARENA_NEW(&graph->context->arena, Attribute, node->attribute_count + 1);
    int place = node->attribute_count;
    for (int i = 0; i < node->attribute_count; i++) {
        attributes[i] = node->attributes[i];
        if (strcmp(attributes[i].name, name) == 0)
            place = i;
    }
    attributes[place] = (Attribute){context_string(graph->context, name), value};
    node->attributes = attributes;
    node->attribute_count += place == node->attribute_count;
}

BlockId node_add_block(Graph *graph, NodeId node)
{
    BlockId block = allocate_block(graph, node);
    BlockId *link = &graph_node(graph, node)->first_block;
    while (*link)
        link = &graph_block(graph, *link)->next;
    return *link = block;
}

BlockId node_add_subgraph(Graph *graph, NodeId node)
{
    BlockId block = allocate_block(graph, node);
    return graph_node(graph, node)->subgraph = block;
}

void value_replace_uses(Graph *graph, ValueId old, ValueId replacement)
{
    if (old == replacement)
        return;
    FOR_EACH_USE (use, graph, old)
        use_set_value(graph, use, replacement);
}

void value_swap_definitions(Graph *graph, ValueId a, ValueId b)
{
    Value *first = graph_value(graph, a), *second = graph_value(graph, b), old = *first;
    graph->outputs.items[graph_node(graph, first->node)->outputs.start + first->index] = b;
    graph->outputs.items[graph_node(graph, second->node)->outputs.start + second->index] = a;
    first->node = second->node;
    first->index = second->index;
    second->node = old.node;
    second->index = old.index;
}
