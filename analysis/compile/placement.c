#include "analysis/compile/placement.h"

#include "ir/build.h"

static bool is_same(Device a, Device b)
{
    return device_equal(device_resolve(a), device_resolve(b));
}

static void add_device(Placement *placement, Device device)
{
    if (!device)
        return;
    placement->is_mixed |= placement->device && !is_same(placement->device, device);
    placement->device = device_resolve(device);
}

/* A trace on any device keeps its Python numbers and its sizes in 0-dim tensors on the CPU. */
static bool is_host_scalar(const TensorType *type)
{
    return type->rank == 0 && device_is_cpu(type->device);
}

static bool is_graph_input(const Graph *graph, ValueId value)
{
    return value_node(graph, value) == block_head(graph, graph->root);
}

static void add_type(Placement *placement, const Type *type, bool is_input)
{
    if (type->kind == TYPE_TENSOR && (is_input || !is_host_scalar(&type->tensor)))
        add_device(placement, type->tensor.device);
    for (int i = 0; i < type->element_count; i++)
        add_type(placement, type->elements[i], is_input);
}

static Device constant_device(const Graph *graph, ValueId value)
{
    Datum constant = value_constant(graph, value);
    return constant.kind == DATUM_DEVICE && device_is_named_well(constant.text) ? constant.text
                                                                                : NULL;
}

Placement graph_placement(const Graph *graph, FrontEnd front_end)
{
    Placement placement = {0};
    for (ValueId value = 1; value < graph->values.count; value++)
        add_type(&placement, value_type(graph, value), is_graph_input(graph, value));
    if (!placement.device && front_end == FRONT_END_TORCHSCRIPT)
        return placement;
    for (ValueId value = 1; value < graph->values.count; value++)
        add_device(&placement, constant_device(graph, value));
    return placement;
}

static void add_data(Placement *placement, const Datum *data, int count)
{
    for (const Datum *datum = data; datum < data + count; datum++) {
        if (datum->kind == DATUM_TENSOR)
            add_device(placement, datum->tensor->device);
        else if (datum_has_items(*datum))
            add_data(placement, datum->list->items, datum->list->count);
    }
}

Placement calls_placement(const Call *calls, int count)
{
    Placement placement = {0};
    for (int i = 0; i < count; i++)
        add_data(&placement, calls[i].arguments, calls[i].count);
    return placement;
}

typedef struct {
    Context *context;
    Device from, to;
} Move;

static const Type *moved_type(Move move, const Type *type, bool is_input);

/* NULL if none of them changes. */
static const Type **moved_types(Move move, const Type *const *types, int count, bool is_input)
{
    const Type **moved = NULL;
    for (int i = 0; i < count; i++) {
        const Type *type = moved_type(move, types[i], is_input);
        if (type == types[i])
            continue;
        if (!moved)
            moved = arena_copy(&move.context->arena, (const void *)types, sizeof *types * count);
        moved[i] = type;
    }
    return moved;
}

static const Type *moved_type(Move move, const Type *type, bool is_input)
{
    if (type->kind != TYPE_TENSOR) {
        const Type **elements = moved_types(move, type->elements, type->element_count, is_input);
        return elements ? type_container(move.context, type->kind, elements, type->element_count)
                        : type;
    }
    TensorType tensor = type->tensor;
    if (!is_same(tensor.device, move.from) || (is_host_scalar(&tensor) && !is_input))
        return type;
    tensor.device = move.to;
    return type_tensor(move.context, &tensor);
}

/* Profiles and guards hold types, and a small tensor constant its elements. */
static const Literal *moved_literal(Move move, const Literal *literal)
{
    Context *context = move.context;
    const Type **types = moved_types(move, literal->types, literal->type_count, false);
    if (types)
        return *literal->text == '[' ? literal_type_list(context, types, literal->type_count)
                                     : literal_type(context, types[0]);
    const Tensor *tensor = literal->datum.kind == DATUM_TENSOR ? literal->datum.tensor : NULL;
    if (!tensor || !tensor->rank || !is_same(tensor->device, move.from))
        return literal;
    Literal moved = *literal;
    moved.datum = datum_copy(&context->arena, literal->datum);
    moved.datum.tensor->device = move.to;
    return literal_intern(context, literal->text, strlen(literal->text), moved);
}

void graph_move(Graph *graph, FrontEnd front_end, Device from, Device to)
{
    Move move = {graph->context, from, to};
    if (!graph_placement(graph, front_end).device)
        return;
    for (ValueId value = 1; value < graph->values.count; value++) {
        graph_value(graph, value)->type =
            moved_type(move, value_type(graph, value), is_graph_input(graph, value));
        if (is_same(constant_device(graph, value), from))
            node_set_attribute(graph, value_node(graph, value), "value",
                               literal_string(graph->context, to));
    }
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        for (int i = 0; i < graph_node(graph, node)->attribute_count; i++) {
            Attribute attribute = graph_node(graph, node)->attributes[i];
            const Literal *moved = moved_literal(move, attribute.value);
            if (moved != attribute.value)
                node_set_attribute(graph, node, attribute.name, moved);
        }
    }
}

static void move_datum(Datum *datum, Device from, Device to)
{
    if (datum->kind == DATUM_TENSOR && is_same(datum->tensor->device, from))
        datum->tensor->device = to;
    else if (datum->kind == DATUM_DEVICE && is_same(datum->text, from))
        datum->text = to;
    for (int i = 0; datum_has_items(*datum) && i < datum->list->count; i++)
        move_datum(&datum->list->items[i], from, to);
}

Call call_moved(Arena *arena, Call call, Device from, Device to)
{
    Datum *arguments = ARENA_NEW(arena, Datum, call.count);
    for (int i = 0; i < call.count; i++) {
        arguments[i] = datum_copy(arena, call.arguments[i]);
        move_datum(&arguments[i], from, to);
    }
    call.arguments = arguments;
    return call;
}
