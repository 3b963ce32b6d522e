/* The kernels are laid down in the order in which they run, before the tail of a clone. Whatever
 * else they need, such as a view for a library call, is laid down when it is first asked for. */
#include "analysis/stages/layer.h"

enum { NAMED_OPERATIONS = 4 };

static void set_entry(IdList *list, NodeId node, int entry)
{
    vec_extend(list, node + 1);
    list->items[node] = entry;
}

static NodeId inner_tail(const Layer *layer, NodeId group)
{
    return block_tail(layer->graph,
                      group ? node_subgraph(layer->graph, group) : layer->graph->root);
}

static ValueId add_like(Graph *graph, NodeId node, const Graph *from, ValueId model)
{
    ValueId value = node_add_output(graph, node, value_type(from, model));
    graph_value(graph, value)->name = value_name(from, model);
    graph_value(graph, value)->needs_name = graph_value(from, model)->needs_name;
    return value;
}

static ValueId give_out(Layer *layer, ValueId inner)
{
    NodeId group = node_enclosing_group(layer->graph, value_node(layer->graph, inner));
    node_add_input(layer->graph, inner_tail(layer, group), inner);
    return add_like(layer->graph, group, layer->graph, inner);
}

static ValueId take_in(Layer *layer, ValueId outer)
{
    Graph *graph = layer->graph;
    if (!layer->group || node_block(graph, value_node(graph, outer)) != graph->root)
        return outer;
    MapEntry *known = map_insert(&layer->parameters, &outer, sizeof outer);
    if (!known->number) {
        node_add_input(graph, layer->group, outer);
        known->number =
            add_like(graph, block_head(graph, node_subgraph(graph, layer->group)), graph, outer);
    }
    return (ValueId)known->number;
}

static bool is_available(const Layer *layer, ValueId value)
{
    return layer->outside[value] || layer->held[value];
}

static ValueId resolve(Layer *layer, NodeId user, ValueId value)
{
    const MapEntry *part = map_find(&layer->parts, (int[]){user, value}, 2 * sizeof(int));
    if (part)
        return take_in(layer, (ValueId)part->number);
    if (map_find(&layer->inside.copies, &value, sizeof value))
        return value_map_get(&layer->inside, value);
    if (!layer->outside[value])
        layer->outside[value] = give_out(layer, layer->held[value]);
    return take_in(layer, layer->outside[value]);
}

/* In the group in hand, or between the groups. Its inputs are available. */
static NodeId place_node(Layer *layer, NodeId node)
{
    Graph *graph = layer->graph;
    const Graph *source = layer->source;
    NodeId placed = node, tail = inner_tail(layer, layer->group);
    if (layer->is_placed[node]) {
        placed = node_new(graph, graph_node(source, node)->op, tail, node);
        graph_node(graph, placed)->attributes = graph_node(source, node)->attributes;
        graph_node(graph, placed)->attribute_count = graph_node(source, node)->attribute_count;
        FOR_EACH_INPUT (input, source, node)
            node_add_input(graph, placed, input);
        FOR_EACH_OUTPUT (output, source, node)
            add_like(graph, placed, source, output);
        set_entry(&layer->result->next_copy, placed, layer->result->next_copy.items[node]);
        set_entry(&layer->result->next_copy, node, placed);
    }
    node_move_before(graph, placed, tail);
    layer->is_placed[node] = true;
    for (int i = 0; i < node_input_count(source, node); i++)
        node_set_input(graph, placed, i, resolve(layer, node, node_input(source, node, i)));
    for (int i = 0; i < node_output_count(source, node); i++) {
        ValueId old = node_output(source, node, i), value = node_output(graph, placed, i);
        if (!layer->group)
            layer->outside[old] = value;
        else
            value_map_set(&layer->inside, old, value);
        if (layer->group && layer->home[node] == layer->unit && !layer->held[old])
            layer->held[old] = value;
    }
    return placed;
}

typedef struct {
    int64_t order;
    NodeId node;
} Ranked;

typedef VEC(Ranked) RankedList;

static int compare_ranked(const void *a, const void *b)
{
    int64_t left = ((const Ranked *)a)->order, right = ((const Ranked *)b)->order;
    return (left > right) - (left < right);
}

static void want_node(Layer *layer, RankedList *wanted, NodeId node)
{
    if (layer->seen[node] != layer->walk)
        vec_push(wanted, (Ranked){graph_node(layer->source, node)->order, node});
    layer->seen[node] = layer->walk;
}

/* A kernel has its own constants and views, so that its inputs are what it reads from memory. */
static void want_value(Layer *layer, RankedList *wanted, NodeId user, ValueId value, bool inside)
{
    NodeId maker = value_node(layer->source, value);
    bool is_free = !layer->home[maker] && node_previous(layer->source, maker) &&
                   node_kind(layer->source, maker) != PRIM_GET_ATTR;
    if (!map_find(&layer->parts, (int[]){user, value}, 2 * sizeof(int)) &&
        (!is_available(layer, value) || (inside && is_free)))
        want_node(layer, wanted, maker);
}

/* Places the nodes, and all that they need and cannot be given. It frees the list. */
static void place_wanted(Layer *layer, RankedList *wanted)
{
    for (int i = 0; i < wanted->count; i++) {
        NodeId node = wanted->items[i].node;
        FOR_EACH_INPUT (input, layer->source, node) {
            if (!map_find(&layer->inside.copies, &input, sizeof input))
                want_value(layer, wanted, node, input, layer->group != 0);
        }
    }
    vec_sort(wanted, compare_ranked);
    FOR_EACH (each, wanted)
        place_node(layer, each->node);
    vec_free(wanted);
    layer->walk++;
}

/* The several results of one reduction are one part. */
static void place_part(Layer *layer, const NodePartList *parts, const NodePart *part)
{
    Graph *graph = layer->graph;
    const LoweredOperation *operation = part->operation;
    for (const NodePart *earlier = parts->items; part->input && earlier < part; earlier++) {
        if (earlier->user == part->user && earlier->input == part->input)
            return;
    }
    const char *name = operation->reduction ? STEP_NAMESPACE "partial"
                       : part->input        ? STEP_NAMESPACE "copy"
                                            : STEP_NAMESPACE "fill";
    ValueId input = part->input ? resolve(layer, part->user, part->input) : 0;
    const Tensor *layout = layer->lowered->buffers.items[operation->outputs.items[0]].layout;
    ValueId value = BUILD(
        ((Builder){graph, inner_tail(layer, layer->group), operation->maker}), name,
        layout ? tensor_type(graph->context, layout) : type_basic(graph->context, TYPE_TENSOR),
        input);
    graph_value(graph, value)->name = context_printf(
        graph->context, "buf%d", (int)(operation - layer->lowered->operations.items));
    graph_value(graph, value)->needs_name = false;
    ValueId given = give_out(layer, value);
    if (part->input)
        map_insert(&layer->parts, (int[]){part->user, part->input}, 2 * sizeof(int))->number =
            given;
}

static void open_group(Layer *layer, IdList operations)
{
    Graph *graph = layer->graph;
    Context *context = graph->context;
    const LoweredOperation *all = layer->lowered->operations.items;
    Buffer name = {0};
    bool reduces = false;
    for (int i = 0; i < operations.count; i++) {
        reduces |= all[operations.items[i]].reduction != REDUCE_NONE;
        if (operations.count <= NAMED_OPERATIONS || i == 0)
            buffer_printf(&name, "%sop%d", i ? "_" : "", operations.items[i]);
        else if (i == operations.count - 1)
            buffer_printf(&name, "..op%d", operations.items[i]);
    }
    NodeId origin = all[vec_last(&operations)].maker;
    layer->group = build_node((Builder){graph, inner_tail(layer, 0), origin}, PRIM_FUSION_GROUP);
    node_add_subgraph(graph, layer->group);
    const Literal *nodes = literal_string(context, context_take(context, &name));
    const IdList *launches = &layer->result->launches;
    node_set_attribute(
        graph, layer->group, KERNEL_ATTRIBUTE,
        launches->count ? literal_string(context, context_printf(context, "%d",
                                                                 launches->items[layer->unit - 1]))
                        : nodes);
    if (launches->count)
        node_set_attribute(graph, layer->group, "nodes", nodes);
    node_set_attribute(graph, layer->group, "kind",
                       literal_string(context, reduces ? "reduction" : "pointwise"));
    set_entry(&layer->result->operation_of, layer->group, operations.items[0] + 1);
}

static bool is_statement(const Graph *graph, NodeId node)
{
    return node && node_previous(graph, node) && node_next(graph, node);
}

/* Until they fuse, each result of a var_mean or a sort has a kernel that does the whole node. */
static bool gives_one_result(const Layer *layer, const LoweredOperation *operation)
{
    return operation->reduction && node_output_count(layer->source, operation->maker) > 1 &&
           layer->lowered->buffers.items[operation->outputs.items[0]].reason != STORED_PARTIAL;
}

static void hold_result(Layer *layer, const LoweredOperation *operation)
{
    ValueId value = layer->lowered->buffers.items[operation->outputs.items[0]].value;
    if (value && gives_one_result(layer, operation) && !is_available(layer, value) &&
        value_node(layer->source, value) == operation->maker)
        layer->held[value] = value_map_get(&layer->inside, value);
}

static void place_kernel(Layer *layer, IdList operations)
{
    RankedList wanted = {0};
    NodePartList parts = {0};
    open_group(layer, operations);
    FOR_EACH (place, &operations) {
        const LoweredOperation *operation = &layer->lowered->operations.items[*place];
        const LoweredBuffer *buffer = &layer->lowered->buffers.items[operation->outputs.items[0]];
        FOR_EACH (node, &operation->nodes) {
            if (*node != operation->maker && is_statement(layer->source, *node) &&
                layer->home[*node] <= layer->unit && !layer_loads(layer, operation, *node, 0))
                want_node(layer, &wanted, *node);
        }
        if (buffer->mutates.count && layer->home[buffer->stored_at] == layer->unit)
            want_node(layer, &wanted, buffer->stored_at);
        if (layer->home[operation->maker] == layer->unit || gives_one_result(layer, operation)) {
            want_node(layer, &wanted, operation->maker);
        } else if (operation->maker) {
            NodePart part = layer_find_part(layer, operation, &parts);
            vec_push(&parts, part);
            if (part.input)
                want_value(layer, &wanted, part.user, part.input, true);
        }
    }
    place_wanted(layer, &wanted);
    FOR_EACH (place, &operations)
        hold_result(layer, &layer->lowered->operations.items[*place]);
    FOR_EACH (part, &parts)
        place_part(layer, &parts, part);
    vec_free(&parts);
    value_map_free(&layer->inside);
    map_free(&layer->parameters);
    layer->inside = (ValueMap){0};
    layer->parameters = (Map){0};
    layer->group = 0;
}

static void place_outside(Layer *layer, NodeId node)
{
    RankedList wanted = {0};
    want_node(layer, &wanted, node);
    place_wanted(layer, &wanted);
}

static void place_unit(Layer *layer, IdList operations)
{
    const LoweredOperation *first = &layer->lowered->operations.items[operations.items[0]];
    if (operation_is_loops(first)) {
        place_kernel(layer, operations);
    } else if (layer->home[first->maker] == layer->unit && !layer->is_placed[first->maker]) {
        place_outside(layer, first->maker);
        set_entry(&layer->result->operation_of, first->maker, operations.items[0] + 1);
    }
}

static int count_units(const KernelSchedule *schedule, int round)
{
    return round == LAST_ROUND ? schedule->kernels.count
                               : schedule->rounds.items[round].group_starts.count;
}

static IdList unit_operations(const KernelSchedule *schedule, int round, int unit)
{
    if (round == LAST_ROUND)
        return schedule->kernels.items[unit - 1].operations;
    const ScheduleRound *state = &schedule->rounds.items[round];
    int start = state->group_starts.items[unit - 1];
    int end = unit < state->group_starts.count ? state->group_starts.items[unit]
                                               : state->operations.count;
    return (IdList){state->operations.items + start, end - start};
}

static void find_homes(Layer *layer, const KernelSchedule *schedule, int round)
{
    for (int unit = 1; unit <= count_units(schedule, round); unit++) {
        IdList operations = unit_operations(schedule, round, unit);
        for (int i = 0; i < operations.count; i++) {
            const LoweredOperation *operation =
                &layer->lowered->operations.items[operations.items[i]];
            if (operation->kind == OPERATION_PICK || !is_statement(layer->source, operation->maker))
                continue;
            layer->home[operation->maker] = unit;
            if (!operation->outputs.count)
                continue;
            const LoweredBuffer *buffer =
                &layer->lowered->buffers.items[operation->outputs.items[0]];
            layer->result->buffer_of.items[operation->maker] = operation->outputs.items[0] + 1;
            /* A copy_ may be done by the loops that compute what it copies. */
            if (operation_is_loops(operation) && buffer->mutates.count &&
                is_statement(layer->source, buffer->stored_at) && !layer->home[buffer->stored_at])
                layer->home[buffer->stored_at] = unit;
        }
    }
}

/* The results, and what is there only for its effects. Then what nothing asked for goes. */
static void finish(Layer *layer)
{
    const Graph *source = layer->source;
    NodeId tail = block_tail(source, source->root);
    RankedList wanted = {0};
    FOR_EACH_NODE (node, source, source->root) {
        if (!layer->is_placed[node] && !node_has_uses(source, node) &&
            node_kind(source, node) != PRIM_CONSTANT)
            want_node(layer, &wanted, node);
    }
    FOR_EACH_INPUT (result, source, tail)
        want_value(layer, &wanted, tail, result, false);
    place_wanted(layer, &wanted);
    for (int i = 0; i < node_input_count(source, tail); i++)
        node_set_input(layer->graph, tail, i, resolve(layer, tail, node_input(source, tail, i)));
    FOR_EACH_NODE_REVERSED (node, source, source->root) {
        if (!layer->is_placed[node])
            node_remove(layer->graph, node);
    }
    graph_name_values(layer->graph);
    set_entry(&layer->result->operation_of, layer->graph->nodes.count, 0);
    set_entry(&layer->result->next_copy, layer->graph->nodes.count, 0);
}

void kernel_graph_build(KernelGraph *kernels, const Prediction *prediction, int round)
{
    const Graph *source = prediction->compilation.graph;
    int nodes = source->nodes.count, values = source->values.count;
    *kernels = (KernelGraph){prediction, graph_clone(source)};
    vec_extend(&kernels->buffer_of, nodes);
    vec_extend(&kernels->next_copy, nodes);
    Layer layer = {kernels,
                   kernels->graph,
                   source,
                   prediction->lowered,
                   .home = NEW(int, nodes),
                   .seen = NEW(int, nodes),
                   .is_placed = NEW(bool, nodes),
                   .walk = 1,
                   .outside = NEW(ValueId, values),
                   .held = NEW(ValueId, values)};
    FOR_EACH_OUTPUT (input, source, block_head(source, source->root))
        layer.outside[input] = input;
    const InductorGraph *described = &prediction->kernels;
    for (int i = 0, count = 0; round == LAST_ROUND && i < described->groups.count; i++) {
        count += !node_moves_nothing(group_leader(described, &described->groups.items[i]));
        vec_push(&kernels->launches, count);
    }
    find_homes(&layer, prediction->schedule, round);
    for (layer.unit = 1; layer.unit <= count_units(prediction->schedule, round); layer.unit++)
        place_unit(&layer, unit_operations(prediction->schedule, round, layer.unit));
    finish(&layer);
    free(layer.home);
    free(layer.seen);
    free(layer.is_placed);
    free(layer.outside);
    free(layer.held);
    map_free(&layer.parts);
}

void kernel_graph_free(KernelGraph *kernels)
{
    graph_free(kernels->graph);
    vec_free(&kernels->operation_of);
    vec_free(&kernels->buffer_of);
    vec_free(&kernels->next_copy);
    vec_free(&kernels->launches);
    *kernels = (KernelGraph){0};
}
