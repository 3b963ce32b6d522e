#include "analysis/inductor/lower/internal.h"

static void add_names(Lowerer *l, const LoweringRow *row, Buffer *name)
{
    for (const char *at = row->names; *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        buffer_truncate(name, 0);
        buffer_puts(name, memchr(at, ':', length) ? "" : "aten::");
        buffer_append(name, at, length);
        MapEntry *entry = map_insert(&l->rows, name->data, name->length);
        if (!entry->pointer)
            entry->pointer = row;
        at += length;
    }
}

const LoweringRow *lowering_find(Lowerer *l, const char *op)
{
    static const LoweringRow *const tables[] = {
#define X(rows) rows,
#include "analysis/inductor/lower/tables.def"
#undef X
    };
    if (!l->rows.count) {
        Buffer name = {0};
        for (int i = 0; i < COUNT_OF(tables); i++) {
            for (const LoweringRow *row = tables[i]; row->names; row++)
                add_names(l, row, &name);
        }
        buffer_free(&name);
    }
    const MapEntry *entry = map_find(&l->rows, op, strlen(op));
    return entry ? entry->pointer : NULL;
}

static bool is_integer_list(Datum list)
{
    for (int i = 0; datum_has_items(list) && i < list.list->count; i++) {
        if (list.list->items[i].kind != DATUM_INT)
            return false;
    }
    return list.kind == DATUM_INT || (datum_has_items(list) && list.list->count <= LAZY_RANK_LIMIT);
}

static bool is_tensor_list(LazyValue list)
{
    for (int i = 0; i < list.count; i++) {
        if (!list.items[i].tensor)
            return false;
    }
    return list.count;
}

static bool fits(char kind, LazyValue argument)
{
    switch (kind) {
    case 'T':
        return argument.tensor;
    case 'L':
        return is_tensor_list(argument);
    case 'i':
        return argument.datum.kind == DATUM_INT || argument.datum.kind == DATUM_BOOL;
    case 'I':
        return is_integer_list(argument.datum);
    case 'n':
        return datum_is_number(argument.datum);
    case 'x':
        return argument.tensor || datum_is_number(argument.datum);
    default:
        return true;
    }
}

bool lowering_accepts(const LoweringRow *row, const LazyValue *arguments, int count)
{
    for (int i = 0; row->takes && row->takes[i]; i++) {
        if (!fits(row->takes[i], i < count ? arguments[i] : number_value(datum_none())))
            return false;
    }
    return row->lower;
}

Lazy *lazy_apply(Lowerer *l, const char *op, const LazyValue *arguments, int count)
{
    LazyValue result = {0};
    LoweringCall call = {lowering_find(l, op), op, arguments, count, &result, 1};
    return call.row && lowering_accepts(call.row, arguments, count) && call.row->lower(l, &call)
               ? result.tensor
               : NULL;
}

int64_t call_integer(const LoweringCall *call, int place, int64_t otherwise)
{
    Datum datum = call_datum(call, place);
    return datum.kind == DATUM_INT || datum.kind == DATUM_BOOL ? datum.integer.value : otherwise;
}

SizeList call_integers(Lowerer *l, const LoweringCall *call, int place)
{
    Datum list = call_datum(call, place);
    if (list.kind == DATUM_INT)
        return SIZES(l, list.integer);
    int count = datum_has_items(list) ? list.list->count : 0;
    Size *sizes = ARENA_NEW(l->arena, Size, count);
    for (int i = 0; i < count; i++) {
        Datum item = list.list->items[i];
        sizes[i] = item.kind == DATUM_INT || item.kind == DATUM_BOOL ? item.integer : size_of(0);
    }
    return (SizeList){sizes, count};
}

int dimension_wrap(int64_t dimension, int rank)
{
    rank = MAX(rank, 1);
    return dimension < -rank || dimension >= rank ? -1 : (int)(dimension + rank) % rank;
}

int call_dimension(const LoweringCall *call, int place, int rank, int otherwise)
{
    return dimension_wrap(call_integer(call, place, otherwise), rank);
}
