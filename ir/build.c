#include "ir/build.h"

Datum value_constant(const Graph *graph, ValueId value)
{
    if (!value_is_constant(graph, value))
        return (Datum){0};
    const Type *type = value_type(graph, value);
    if (graph_node(graph, value_node(graph, value))->attribute_count == 0)
        return datum_none();
    const Literal *literal = node_attribute(graph, value_node(graph, value), "value");
    Datum datum = literal ? literal->datum : (Datum){0};
    TypeKind kind = type->kind == TYPE_OPTIONAL ? type->elements[0]->kind : type->kind;
    if (datum.kind == DATUM_INT && (kind == TYPE_BOOL || kind == TYPE_FLOAT))
        return datum_convert(datum, kind == TYPE_BOOL ? DTYPE_BOOL : DTYPE_DOUBLE);
    if (datum.kind == DATUM_STRING && kind == TYPE_DEVICE)
        datum.kind = DATUM_DEVICE;
    return datum;
}

bool value_constant_int(const Graph *graph, ValueId value, int64_t *number)
{
    Datum datum = value_constant(graph, value);
    if (datum.kind != DATUM_INT && datum.kind != DATUM_BOOL)
        return false;
    *number = datum.integer.value;
    return true;
}

bool value_is_number(const Graph *graph, ValueId value, double number)
{
    Datum datum = value_constant(graph, value);
    return datum_is_number(datum) && datum_real(datum) == number;
}

const Overload *node_overload(const Graph *graph, NodeId node)
{
    const Operator *op = graph_node(graph, node)->op;
    int count = node_input_count(graph, node);
    if (op->overload_count == 0 || count > PARAMETER_LIMIT)
        return NULL;
    const Type *types[PARAMETER_LIMIT];
    for (int i = 0; i < count; i++)
        types[i] = value_type(graph, node_input(graph, node, i));
    return operator_resolve(op, types, count);
}

ValueId node_argument(const Graph *graph, NodeId node, const char *name)
{
    const Overload *overload = node_overload(graph, node);
    int index = overload ? overload_find(overload, name) : -1;
    return index >= 0 && index < node_input_count(graph, node) ? node_input(graph, node, index) : 0;
}

NodeId build_node(Builder builder, OpKind kind)
{
    const Operator *op = operator_of(builder.graph->context, kind);
    return node_new(builder.graph, op, builder.place, builder.origin);
}

ValueId build_op(Builder builder, const char *op, const Type *type, const ValueId *inputs)
{
    Graph *graph = builder.graph;
    NodeId node =
        node_new(graph, operator_named(graph->context, op), builder.place, builder.origin);
    for (; *inputs; inputs++)
        node_add_input(graph, node, *inputs);
    return node_add_output(graph, node, type);
}

TypeKind datum_type_kind(Datum datum)
{
    static const TypeKind kinds[] = {
        [DATUM_UNKNOWN] = TYPE_ANY,   [DATUM_NONE] = TYPE_NONE,     [DATUM_BOOL] = TYPE_BOOL,
        [DATUM_INT] = TYPE_INT,       [DATUM_FLOAT] = TYPE_FLOAT,   [DATUM_STRING] = TYPE_STRING,
        [DATUM_DEVICE] = TYPE_DEVICE, [DATUM_TENSOR] = TYPE_TENSOR, [DATUM_LIST] = TYPE_LIST,
        [DATUM_TUPLE] = TYPE_TUPLE,   [DATUM_DICT] = TYPE_DICT,     [DATUM_OBJECT] = TYPE_NAMED};
    return kinds[datum.kind];
}

bool datum_fits_constant(Datum datum, const Type *type)
{
    if (datum.kind != DATUM_LIST)
        return datum.kind >= DATUM_NONE && datum.kind <= DATUM_DEVICE;
    if (type->kind != TYPE_LIST || !type_is_number(type->elements[0]))
        return false;
    for (int i = 0; i < datum.list->count; i++) {
        Datum item = datum.list->items[i];
        if (!datum_is_number(item) ||
            (item.kind == DATUM_FLOAT && type->elements[0]->kind != TYPE_FLOAT))
            return false;
    }
    return true;
}

ValueId build_constant(Builder builder, Datum datum, const Type *type)
{
    Graph *graph = builder.graph;
    if (datum.kind != DATUM_LIST && !(datum.kind == DATUM_NONE && type))
        type = type_basic(graph->context, datum_type_kind(datum));
    NodeId node = build_node(builder, PRIM_CONSTANT);
    if (datum.kind != DATUM_NONE)
        node_set_attribute(graph, node, "value", literal_from_datum(graph->context, datum, type));
    return node_add_output(graph, node, type);
}

ValueId build_int(Builder builder, int64_t number)
{
    return build_constant(builder, datum_int(number), NULL);
}

ValueId build_int_list(Builder builder, const int64_t *numbers, int count)
{
    Context *context = builder.graph->context;
    Datum list = datum_new_list(&context->arena, DATUM_LIST, count);
    for (int i = 0; i < count; i++)
        list.list->items[i] = datum_int(numbers[i]);
    return build_constant(builder, list, type_list(context, type_basic(context, TYPE_INT)));
}

void value_map_set(ValueMap *map, ValueId old, ValueId copy)
{
    map_insert(&map->copies, &old, sizeof old)->number = copy;
}

ValueId value_map_get(const ValueMap *map, ValueId old)
{
    const MapEntry *entry = map_find(&map->copies, &old, sizeof old);
    return entry ? (ValueId)entry->number : old;
}

void value_map_free(ValueMap *map)
{
    map_free(&map->copies);
}

static void copy_inputs(Graph *to, NodeId copy, const Graph *from, NodeId node, const ValueMap *map)
{
    FOR_EACH_INPUT (input, from, node)
        node_add_input(to, copy, value_map_get(map, input));
}

static void copy_outputs(Graph *to, NodeId copy, const Graph *from, NodeId node, ValueMap *map)
{
    FOR_EACH_OUTPUT (old, from, node) {
        ValueId value = node_add_output(to, copy, value_type(from, old));
        graph_value(to, value)->name = value_name(from, old);
        graph_value(to, value)->needs_name =
            !map->keeps_names || graph_value(from, old)->needs_name;
        value_map_set(map, old, value);
    }
}

void block_copy(Graph *to, BlockId empty, const Graph *from, BlockId block, ValueMap *map)
{
    copy_outputs(to, block_head(to, empty), from, block_head(from, block), map);
    FOR_EACH_NODE (node, from, block)
        node_copy(to, block_tail(to, empty), from, node, map);
    copy_inputs(to, block_tail(to, empty), from, block_tail(from, block), map);
}

NodeId node_copy(Graph *to, NodeId place, const Graph *from, NodeId node, ValueMap *map)
{
    Node model = *graph_node(from, node);
    NodeId copy = node_new(to, model.op, place, to == from ? node : 0);
    Node *fresh = graph_node(to, copy);
    fresh->attributes = model.attributes;
    fresh->attribute_count = model.attribute_count;
    fresh->scope = model.scope;
    fresh->location = model.location;
    fresh->line = model.line;
    fresh->column = model.column;
    fresh->subgraph_missing = model.subgraph_missing;
    copy_inputs(to, copy, from, node, map);
    copy_outputs(to, copy, from, node, map);
    FOR_EACH_BLOCK (block, from, node)
        block_copy(to, node_add_block(to, copy), from, block, map);
    if (model.subgraph)
        block_copy(to, node_add_subgraph(to, copy), from, model.subgraph, map);
    return copy;
}

void node_inline(Graph *graph, NodeId node, BlockId block)
{
    for (int i = 0; i < block_parameter_count(graph, block); i++)
        value_replace_uses(graph, block_parameter(graph, block, i), node_input(graph, node, i));
    FOR_EACH_NODE (inner, graph, block)
        node_move_before(graph, inner, node);
    for (int i = 0; i < node_output_count(graph, node); i++)
        value_replace_uses(graph, node_output(graph, node, i), block_result(graph, block, i));
    node_remove(graph, node);
}

void node_replace(Graph *graph, NodeId node, ValueId replacement)
{
    value_replace_uses(graph, node_output(graph, node, 0), replacement);
    node_remove(graph, node);
}
