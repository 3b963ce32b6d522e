/* Lists and dicts. */
#include "analysis/eval/rule_call.h"

static Tristate equal_leaves(Datum a, Datum b)
{
    if (datum_is_number(a) && datum_is_number(b))
        return tristate(formula_apply(FORMULA_EQ, a, b).integer.value);
    if (a.kind == b.kind && (a.kind == DATUM_STRING || a.kind == DATUM_DEVICE))
        return tristate(strcmp(a.text, b.text) == 0);
    return a.kind && b.kind && (a.kind == DATUM_NONE || b.kind == DATUM_NONE)
               ? tristate(a.kind == b.kind)
               : MAYBE;
}

Tristate call_equal(Datum a, Datum b)
{
    if (a.kind != b.kind || (a.kind != DATUM_LIST && a.kind != DATUM_TUPLE))
        return equal_leaves(a, b);
    Tristate all = tristate(a.list->count == b.list->count);
    for (int i = 0; all != NO && i < a.list->count; i++) {
        Tristate one = equal_leaves(a.list->items[i], b.list->items[i]);
        all = one == YES ? all : one;
    }
    return all;
}

/* The first argument's items, or NULL once it has given up. */
static DatumList *own_items(RuleCall *call)
{
    if (datum_has_items(call->arguments[0]))
        return call->arguments[0].list;
    call_give_up(call);
    return NULL;
}

/* Where `key` is among the items, or a dict's keys; -1 if it is not. */
static int search(RuleCall *call, const DatumList *list, Datum key)
{
    int stride = call->arguments[0].kind == DATUM_DICT ? 2 : 1;
    for (int i = 0; i + stride <= list->count; i += stride) {
        Tristate found = call_equal(list->items[i], key);
        call->blind |= found == MAYBE;
        if (found != NO)
            return i;
    }
    return -1;
}

/* The place of the item that the argument names, or -1 once it has refused. */
static int locate(RuleCall *call, const DatumList *list, const char *name)
{
    if (call->arguments[0].kind == DATUM_DICT) {
        int place = search(call, list, call_argument(call, name));
        if (place < 0)
            call_refuse(call, "the dict has no such key");
        return place < 0 ? -1 : place + 1;
    }
    int64_t index = call_int(call, name, 0);
    if (index >= -list->count && index < list->count)
        return (int)(index < 0 ? index + list->count : index);
    call_refuse(call, "index %lld is out of range for a list of %d", (long long)index, list->count);
    return -1;
}

bool rule_length(RuleCall *call)
{
    Datum self = call->arguments[0];
    if (self.kind == DATUM_STRING)
        return call_return(call, datum_int((int64_t)strlen(self.text)));
    if (self.kind == DATUM_TENSOR) {
        call->evaluator->unsure |= call->guessed;
        return call_wrap(call, 0, self.tensor->rank) == 0 &&
               call_return(call, datum_size(self.tensor->sizes[0]));
    }
    const DatumList *list = own_items(call);
    return list && call_return(call, datum_int(list->count / (self.kind == DATUM_DICT ? 2 : 1)));
}

bool rule_get_item(RuleCall *call)
{
    const DatumList *list = own_items(call);
    int place = list ? locate(call, list, "key") : -1;
    return place >= 0 && call_return(call, list->items[place]);
}

bool rule_set_item(RuleCall *call)
{
    DatumList *list = own_items(call);
    Datum key = call_argument(call, "key"), item = call_argument(call, "item");
    if (list && call->arguments[0].kind == DATUM_DICT && search(call, list, key) < 0) {
        datum_append(call->arena, list, key);
        datum_append(call->arena, list, item);
        return true;
    }
    int place = list ? locate(call, list, "key") : -1;
    if (place < 0 || call->blind)
        return false;
    list->items[place] = item;
    return call_return(call, call->arguments[0]);
}

bool rule_contains(RuleCall *call)
{
    const DatumList *list = own_items(call);
    return list &&
           call_return(call, datum_bool(search(call, list, call_argument(call, "key")) >= 0));
}

/* As Python clamps the ends of a slice: to [0, count], or going backwards to [-1, count - 1]. */
static int64_t clamp_end(int64_t index, int count, bool backwards)
{
    index += index < 0 ? count : 0;
    return MAX(MIN(index, count - backwards), -(int64_t)backwards);
}

bool rule_list_slice(RuleCall *call)
{
    const DatumList *list = own_items(call);
    if (!list || !call_afford(call, list->count))
        return false;
    int64_t stride = call_int(call, "step", 1);
    if (stride == 0)
        return call_refuse(call, "the step is zero");
    bool backwards = stride < 0;
    stride = MAX(MIN(stride, INT32_MAX), INT32_MIN);
    int64_t start = call_int(call, "start", backwards ? INT64_MAX : 0);
    int64_t end =
        clamp_end(call_int(call, "end", backwards ? INT64_MIN : INT64_MAX), list->count, backwards);
    Datum slice = datum_new_list(call->arena, DATUM_LIST, 0);
    for (int64_t i = clamp_end(start, list->count, backwards); backwards ? i > end : i < end;
         i += stride)
        datum_append(call->arena, slice.list, list->items[i]);
    return call_return(call, slice);
}

static bool append_all(RuleCall *call, DatumList *list, const DatumList *more)
{
    int count = more->count; /* they may be the same list */
    if (!call_afford(call, count))
        return false;
    for (int i = 0; i < count; i++)
        datum_append(call->arena, list, more->items[i]);
    return true;
}

bool rule_list_join(RuleCall *call)
{
    const DatumList *list = own_items(call);
    Datum other = call_argument(call, "other");
    if (!list || !other.kind)
        return call_give_up(call);
    if (call->overload->parameters[0].alias == ALIAS_WRITTEN)
        return append_all(call, call->arguments[0].list, other.list) &&
               call_return(call, call->arguments[0]);

    int64_t times = list->count ? MAX(call_int(call, "times", 1), 0) : 0;
    Datum joined = datum_new_list(call->arena, DATUM_LIST, 0);
    if (!call_afford(call, MIN(times, INT32_MAX) * list->count))
        return false;
    for (int64_t i = 0; i < times * list->count; i++)
        datum_append(call->arena, joined.list, list->items[i % list->count]);
    return (other.kind != DATUM_LIST || append_all(call, joined.list, other.list)) &&
           call_return(call, joined);
}

bool rule_list_insert(RuleCall *call)
{
    DatumList *list = own_items(call);
    if (!list)
        return false;
    int64_t place = clamp_end(call_int(call, "index", INT64_MAX), list->count, false);
    Datum item = call_argument(call, "item");
    datum_append(call->arena, list, item);
    memmove(list->items + place + 1, list->items + place,
            sizeof(Datum) * (size_t)(list->count - 1 - place));
    list->items[place] = item;
    return call_return(call, call->arguments[0]);
}

bool rule_list_pop(RuleCall *call)
{
    DatumList *list = own_items(call);
    int place = list ? locate(call, list, "index") : -1;
    if (place < 0)
        return false;
    Datum item = list->items[place];
    list->count--;
    memmove(list->items + place, list->items + place + 1,
            sizeof(Datum) * (size_t)(list->count - place));
    return call_return(call, item);
}

bool rule_list_fold(RuleCall *call)
{
    const DatumList *list = own_items(call);
    if (!list || list->count == 0)
        return call_give_up(call);
    Datum total = list->items[0];
    for (int i = 1; i < list->count; i++)
        total = formula_apply(call->overload->row->op, total, list->items[i]);
    return call_return(call, total);
}

/* One true item settles any(), and one false item all(). */
bool rule_list_test(RuleCall *call)
{
    const DatumList *list = own_items(call);
    bool settling = call->overload->row->op == FORMULA_OR, is_known = list != NULL;
    for (int i = 0; list && i < list->count; i++) {
        if (!datum_is_number(list->items[i]))
            is_known = false;
        else if ((datum_real(list->items[i]) != 0) == settling)
            return call_return(call, datum_bool(settling));
    }
    return is_known ? call_return(call, datum_bool(!settling)) : call_give_up(call);
}

bool rule_dict_parts(RuleCall *call)
{
    if (!call_takes(call, "self"))
        return call_return(call, datum_new_list(call->arena, DATUM_DICT, 0));
    const DatumList *dict = own_items(call);
    if (!dict || !call_afford(call, dict->count))
        return false;
    Datum parts = datum_new_list(call->arena, DATUM_LIST, dict->count / 2);
    for (int i = 0; i < parts.list->count; i++) {
        const Datum *entry = dict->items + (ptrdiff_t)2 * i;
        Datum part = entry[call_int(call, "part", 0)];
        if (!call_has(call, "part")) {
            part = datum_new_list(call->arena, DATUM_TUPLE, 2);
            memcpy(part.list->items, entry, 2 * sizeof(Datum));
        }
        parts.list->items[i] = part;
    }
    return call_return(call, parts);
}
