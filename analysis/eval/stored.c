/* Attributes and constants that a graph's text leaves out: reading them from the given tensors, and
 * naming the one whose absence stops a run.
 *
 * A tensor file holds nothing but tensors, so the value's type says how to read its key. */
#include "analysis/eval/internal.h"

enum { SEARCH_BUDGET = 64 };

static const Tensor *find_given(const Evaluator *evaluator, const char *key)
{
    const MapEntry *entry =
        evaluator->tensors ? map_find(evaluator->tensors, key, strlen(key)) : NULL;
    return entry ? entry->pointer : NULL;
}

static Datum read_number(Evaluator *evaluator, const char *key, Dtype dtype)
{
    Datum given = eval_find_tensor(&evaluator->arena, evaluator->tensors, key);
    return given.kind ? datum_convert(elements_item(given), dtype) : given;
}

static Datum read_text(Evaluator *evaluator, const char *key, DatumKind kind)
{
    const Tensor *given = find_given(evaluator, key);
    if (!given || given->dtype != DTYPE_BYTE || given->rank != 1 || !given->storage->bytes)
        return (Datum){0};
    return (Datum){kind, .text = context_intern(evaluator->graph->context, given->storage->bytes,
                                                given->storage->size)};
}

/* KEY.0, KEY.1 and so on. With no items, KEY itself is a tensor without elements. */
static Datum read_items(Evaluator *evaluator, const Type *type, const char *key)
{
    bool is_tuple = type->kind == TYPE_TUPLE;
    Datum items = datum_new_list(&evaluator->arena, is_tuple ? DATUM_TUPLE : DATUM_LIST, 0);
    for (int i = 0; is_tuple ? i < type->element_count : type->element_count > 0; i++) {
        Datum item = eval_find_stored(evaluator, type->elements[is_tuple ? i : 0],
                                      context_printf(evaluator->graph->context, "%s.%d", key, i));
        if (!item.kind)
            break;
        datum_append(&evaluator->arena, items.list, item);
    }
    const Tensor *mark = find_given(evaluator, key);
    bool is_whole = is_tuple ? items.list->count == type->element_count
                             : items.list->count || (mark && tensor_numel(mark).value == 0);
    return is_whole ? items : (Datum){0};
}

Datum eval_find_stored(Evaluator *evaluator, const Type *type, const char *key)
{
    switch (type->kind) {
    case TYPE_BOOL:
        return read_number(evaluator, key, DTYPE_BOOL);
    case TYPE_INT:
        return read_number(evaluator, key, DTYPE_LONG);
    case TYPE_FLOAT:
        return read_number(evaluator, key, DTYPE_DOUBLE);
    case TYPE_STRING:
        return read_text(evaluator, key, DATUM_STRING);
    case TYPE_DEVICE:
        return read_text(evaluator, key, DATUM_DEVICE);
    case TYPE_LIST:
    case TYPE_TUPLE:
        return read_items(evaluator, type, key);
    case TYPE_OPTIONAL:
        return find_given(evaluator, context_printf(evaluator->graph->context, "%s.None", key))
                   ? datum_none()
                   : eval_find_stored(evaluator, type->elements[0], key);
    default:
        return eval_find_tensor(&evaluator->arena, evaluator->tensors, key);
    }
}

/* For a node that has run, and read something that nobody gave. */
static const char *name_if_missing(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    if (node_kind(graph, node) == PRIM_CONSTANT) {
        ValueId constant = node_output(graph, node, 0);
        return type_holds_tensors(value_type(graph, constant))
                   ? context_printf(graph->context, "%%%s", value_name(graph, constant))
                   : NULL;
    }
    const char *path =
        node_kind(graph, node) == PRIM_GET_ATTR ? eval_attribute_path(evaluator, node) : NULL;
    return path && map_find(&evaluator->attributes, path, strlen(path))
               ? context_printf(graph->context, "self.%s", path)
               : NULL;
}

static bool has_gap(Datum datum)
{
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++) {
        if (!datum.list->items[i].kind)
            return true;
    }
    return !datum.kind;
}

static ValueId outside_groups(const Graph *graph, ValueId value)
{
    const Value *inner = graph_value(graph, value);
    NodeId group = block_owner(graph, node_block(graph, inner->node));
    bool is_passed_in = group && node_subgraph(graph, group) &&
                        inner->node == block_head(graph, node_subgraph(graph, group)) &&
                        inner->index < node_input_count(graph, group);
    return is_passed_in ? outside_groups(graph, node_input(graph, group, inner->index)) : value;
}

static const char *find_missing(Evaluator *evaluator, NodeId node, int *budget)
{
    const Graph *graph = evaluator->graph;
    const char *name = NULL;
    FOR_EACH_INPUT (input, graph, node) {
        if (name || !has_gap(eval_get(evaluator, input)) || --*budget < 0)
            continue;
        NodeId maker = value_node(graph, outside_groups(graph, input));
        name = name_if_missing(evaluator, maker);
        name = name ? name : find_missing(evaluator, maker, budget);
        FOR_EACH_BLOCK (block, graph, maker)
            name = name ? name : find_missing(evaluator, block_tail(graph, block), budget);
    }
    return name;
}

const char *eval_missing_input(Evaluator *evaluator, NodeId node)
{
    return find_missing(evaluator, node, &(int){SEARCH_BUDGET});
}

void eval_print_missing(const char *name, Buffer *out)
{
    buffer_printf(out, "the graph does not hold %s: give --tensors a file from irscope.save%s",
                  name, *name == '%' ? "" : ", or print a frozen module's graph");
}
