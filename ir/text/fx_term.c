/* Turning the Python values of FX text into values of the graph. */
#include "ir/text/fx.h"

bool fx_is_among(const char *word, const char *words)
{
    size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at, word)); at++) {
        if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    }
    return false;
}

FxTerm fx_sequence(FxReader *reader, FxTermKind kind, const FxTerm *items, int count)
{
    FxTerm *copy = ARENA_NEW(&reader->terms, FxTerm, MAX(count, 1));
    for (int i = 0; i < count; i++)
        copy[i] = items[i];
    return (FxTerm){kind, .items = copy, .count = count};
}

/* Tensors with None among them are indices, and ints with floats among them are floats. */
static const Type *element_type(FxReader *reader, FxTerm list)
{
    Context *context = reader->graph->context;
    const Type *common = type_basic(context, TYPE_INT);
    bool has_none = false, is_first = true;
    for (int i = 0; i < list.count; i++) {
        const Type *type = type_erase(context, fx_type(reader, list.items[i]));
        if (type->kind == TYPE_NONE) {
            has_none = true;
            continue;
        }
        bool numbers = type_is_number(type) && type_is_number(common);
        if (is_first || (numbers && type->kind == TYPE_FLOAT))
            common = type;
        else if (type != common && !numbers)
            common = type_basic(context, TYPE_ANY);
        is_first = false;
    }
    return has_none ? type_container(context, TYPE_OPTIONAL, &common, 1) : common;
}

/* Operators take lists where Python has tuples too. */
const Type *fx_type(FxReader *reader, FxTerm term)
{
    Context *context = reader->graph->context;
    if (term.kind == TERM_VALUE)
        return value_type(reader->graph, term.value);
    if (term.kind == TERM_CONSTANT)
        return type_basic(context, datum_type_kind(term.datum));
    if (term.kind >= TERM_LIST)
        return type_list(context, element_type(reader, term));
    return type_basic(context, TYPE_STRING);
}

static void place(const FxReader *reader, NodeId id)
{
    Node *node = graph_node(reader->graph, id);
    node->line = reader->position.line;
    node->column = reader->position.column;
    node->location = reader->location;
    node->scope = reader->scope;
}

NodeId fx_node(FxReader *reader, const char *op, const ValueId *inputs, int count)
{
    Graph *graph = reader->graph;
    NodeId node =
        node_new(graph, operator_named(graph->context, op), block_tail(graph, reader->block), 0);
    place(reader, node);
    for (int i = 0; i < count; i++)
        node_add_input(graph, node, inputs[i]);
    return node;
}

FxTerm fx_output(FxReader *reader, NodeId node, const Type *type)
{
    return term_value(node_add_output(reader->graph, node, type));
}

FxTerm fx_plain_call(FxReader *reader, const char *op, FxTerm arguments, const Type *type)
{
    ValueId *inputs = ARENA_NEW(&reader->terms, ValueId, arguments.count + 1);
    for (int i = 0; i < arguments.count; i++)
        inputs[i] = fx_value(reader, arguments.items[i]);
    return fx_output(reader, fx_node(reader, op, inputs, arguments.count), type);
}

static ValueId add_constant(FxReader *reader, Datum datum, const Type *type)
{
    Graph *graph = reader->graph;
    ValueId value = build_constant((Builder){graph, block_tail(graph, reader->block)}, datum, type);
    place(reader, value_node(graph, value));
    return value;
}

static ValueId add_list(FxReader *reader, FxTerm list)
{
    const Type *type = fx_type(reader, list);
    Datum datum = datum_new_list(&reader->terms, DATUM_LIST, list.count);
    for (int i = 0; i < list.count; i++) {
        Datum item = list.items[i].datum;
        bool widens = item.kind == DATUM_INT && type->elements[0]->kind == TYPE_FLOAT;
        datum.list->items[i] = widens ? datum_float(datum_real(item)) : item;
    }
    if (datum_fits_constant(datum, type))
        return add_constant(reader, datum, type);
    return fx_plain_call(reader, "prim::ListConstruct", list, type).value;
}

ValueId fx_value(FxReader *reader, FxTerm term)
{
    if (term.kind == TERM_VALUE)
        return term.value;
    if (term.kind >= TERM_LIST)
        return add_list(reader, term);
    if (term.kind != TERM_CONSTANT)
        term.datum = (Datum){DATUM_STRING, .text = term.kind == TERM_PATH ? term.path : "..."};
    return add_constant(reader, term.datum, NULL);
}
