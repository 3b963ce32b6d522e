/* Lists whose items a decomposition can see: constants, and those that a node builds from them. */
#include "ir/speller.h"

static bool may_change(const Graph *graph, ValueId list)
{
    FOR_EACH_USE (use, graph, list) {
        const Overload *overload = node_overload(graph, graph->uses.items[use].user);
        if (overload && overload->row->rule >= RULE_LENGTH && overload->parameter_count &&
            overload->parameters[0].alias == ALIAS_WRITTEN)
            return true;
    }
    return false;
}

bool speller_items(const Speller *e, Piece list, PieceList *items)
{
    if (list.settled.kind == DATUM_LIST) {
        FOR_EACH (item, list.settled.list)
            vec_push(items, (Piece){*item});
        return true;
    }
    const Graph *graph = e->builder.graph;
    if (!list.value || node_kind(graph, value_node(graph, list.value)) != PRIM_LIST_CONSTRUCT ||
        may_change(graph, list.value))
        return false;
    FOR_EACH_INPUT (input, graph, value_node(graph, list.value))
        vec_push(items, (Piece){value_constant(graph, input), input});
    return true;
}

Piece speller_list(Speller *e, const Piece *items, int count)
{
    for (int i = 0; i < count && !e->tracer; i++) {
        if (items[i].settled.kind != DATUM_INT)
            return speller_emit(e, "prim::ListConstruct",
                                type_list(e->context, speller_held_type(e, items[0])), items,
                                count);
    }
    Datum list = datum_new_list(&e->context->arena, DATUM_LIST, count);
    for (int i = 0; i < count; i++)
        list.list->items[i] = items[i].settled;
    return (Piece){list};
}

Piece speller_range(Speller *e, Datum first, Datum end)
{
    if (first.kind != DATUM_INT || end.kind != DATUM_INT)
        return (Piece){0};
    Datum list = datum_new_list(&e->context->arena, DATUM_LIST, 0);
    for (int64_t i = first.integer.value; i < end.integer.value; i++) {
        if (list.list->count > RANK_LIMIT)
            return (Piece){0};
        datum_append(&e->context->arena, list.list, datum_int(i));
    }
    return (Piece){list};
}

/* Python's reading of one end of a slice. -1 if it is not settled. */
static int slice_end_at(Datum end, int count, int otherwise)
{
    if (end.kind != DATUM_INT)
        return end.kind == DATUM_NONE ? otherwise : -1;
    int64_t at = end.integer.value + (end.integer.value < 0 ? count : 0);
    return (int)MAX(MIN(at, count), 0);
}

static Piece look_up_number(const PieceList *items, Datum key)
{
    bool is_there = false;
    FOR_EACH (item, items) {
        if (item->settled.kind != DATUM_INT)
            return (Piece){0};
        is_there |= item->settled.integer.value == key.integer.value;
    }
    return (Piece){datum_bool(is_there)};
}

static Piece settle_items(Speller *e, Rule rule, PieceList *items, const Piece *operands)
{
    Datum key = operands[1].settled;
    int count = items->count;
    if (rule == RULE_LENGTH)
        return (Piece){datum_int(count)};
    if (rule == RULE_GET_ITEM && key.kind == DATUM_INT && key.integer.value >= -count &&
        key.integer.value < count)
        return items->items[(key.integer.value + count) % count];
    if (rule == RULE_CONTAINS && key.kind == DATUM_INT)
        return look_up_number(items, key);
    if (rule == RULE_LIST_JOIN && speller_items(e, operands[1], items))
        return speller_list(e, items->items, items->count);
    if (rule != RULE_LIST_SLICE)
        return (Piece){0};
    int start = slice_end_at(key, count, 0), end = slice_end_at(operands[2].settled, count, count);
    if (start < 0 || end < 0)
        return (Piece){0};
    return start < end ? speller_list(e, items->items + start, end - start)
                       : speller_list(e, NULL, 0);
}

Piece speller_settle_list(Speller *e, const Overload *overload, const Piece *operands)
{
    PieceList items = {0};
    Piece result = overload->row->rule >= RULE_LENGTH && speller_items(e, operands[0], &items)
                       ? settle_items(e, overload->row->rule, &items, operands)
                       : (Piece){0};
    vec_free(&items);
    return result;
}
