/* Lists and dicts. */
#include "analysis/eval/step.h"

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

Tristate step_equal(Datum a, Datum b)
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
static DatumList *own_items(Step *step)
{
    if (datum_has_items(step->arguments[0]))
        return step->arguments[0].list;
    step_give_up(step);
    return NULL;
}

/* Where `key` is among the items, or a dict's keys; -1 if it is not. */
static int search(Step *step, const DatumList *list, Datum key)
{
    int stride = step->arguments[0].kind == DATUM_DICT ? 2 : 1;
    for (int i = 0; i + stride <= list->count; i += stride) {
        Tristate found = step_equal(list->items[i], key);
        step->blind |= found == MAYBE;
        if (found != NO)
            return i;
    }
    return -1;
}

/* The place of the item that the argument names, or -1 once it has refused. */
static int locate(Step *step, const DatumList *list, const char *name)
{
    if (step->arguments[0].kind == DATUM_DICT) {
        int place = search(step, list, step_argument(step, name));
        if (place < 0)
            step_refuse(step, "the dict has no such key");
        return place < 0 ? -1 : place + 1;
    }
    int64_t index = step_int(step, name, 0);
    if (index >= -list->count && index < list->count)
        return (int)(index < 0 ? index + list->count : index);
    step_refuse(step, "index %lld is out of range for a list of %d", (long long)index, list->count);
    return -1;
}

bool rule_length(Step *step)
{
    Datum self = step->arguments[0];
    if (self.kind == DATUM_STRING)
        return step_return(step, datum_int((int64_t)strlen(self.text)));
    if (self.kind == DATUM_TENSOR) {
        step->evaluator->unsure |= step->guessed;
        return step_wrap(step, 0, self.tensor->rank) == 0 &&
               step_return(step, datum_size(self.tensor->sizes[0]));
    }
    const DatumList *list = own_items(step);
    return list && step_return(step, datum_int(list->count / (self.kind == DATUM_DICT ? 2 : 1)));
}

bool rule_get_item(Step *step)
{
    const DatumList *list = own_items(step);
    int place = list ? locate(step, list, "key") : -1;
    return place >= 0 && step_return(step, list->items[place]);
}

bool rule_set_item(Step *step)
{
    DatumList *list = own_items(step);
    Datum key = step_argument(step, "key"), item = step_argument(step, "item");
    if (list && step->arguments[0].kind == DATUM_DICT && search(step, list, key) < 0) {
        datum_append(step->arena, list, key);
        datum_append(step->arena, list, item);
        return true;
    }
    int place = list ? locate(step, list, "key") : -1;
    if (place < 0 || step->blind)
        return false;
    list->items[place] = item;
    return step_return(step, step->arguments[0]);
}

bool rule_contains(Step *step)
{
    const DatumList *list = own_items(step);
    return list &&
           step_return(step, datum_bool(search(step, list, step_argument(step, "key")) >= 0));
}

/* As Python clamps the ends of a slice: to [0, count], or going backwards to [-1, count - 1]. */
static int64_t clamp_end(int64_t index, int count, bool backwards)
{
    index += index < 0 ? count : 0;
    return MAX(MIN(index, count - backwards), -(int64_t)backwards);
}

bool rule_list_slice(Step *step)
{
    const DatumList *list = own_items(step);
    if (!list || !step_afford(step, list->count))
        return false;
    int64_t stride = step_int(step, "step", 1);
    if (stride == 0)
        return step_refuse(step, "the step is zero");
    bool backwards = stride < 0;
    stride = MAX(MIN(stride, INT32_MAX), INT32_MIN);
    int64_t start = step_int(step, "start", backwards ? INT64_MAX : 0);
    int64_t end =
        clamp_end(step_int(step, "end", backwards ? INT64_MIN : INT64_MAX), list->count, backwards);
    Datum slice = datum_new_list(step->arena, DATUM_LIST, 0);
    for (int64_t i = clamp_end(start, list->count, backwards); backwards ? i > end : i < end;
         i += stride)
        datum_append(step->arena, slice.list, list->items[i]);
    return step_return(step, slice);
}

static bool append_all(Step *step, DatumList *list, const DatumList *more)
{
    int count = more->count; /* they may be the same list */
    if (!step_afford(step, count))
        return false;
    for (int i = 0; i < count; i++)
        datum_append(step->arena, list, more->items[i]);
    return true;
}

bool rule_list_join(Step *step)
{
    const DatumList *list = own_items(step);
    Datum other = step_argument(step, "other");
    if (!list || !other.kind)
        return step_give_up(step);
    if (step->overload->parameters[0].alias == ALIAS_WRITTEN)
        return append_all(step, step->arguments[0].list, other.list) &&
               step_return(step, step->arguments[0]);

    int64_t times = list->count ? MAX(step_int(step, "times", 1), 0) : 0;
    Datum joined = datum_new_list(step->arena, DATUM_LIST, 0);
    if (!step_afford(step, MIN(times, INT32_MAX) * list->count))
        return false;
    for (int64_t i = 0; i < times * list->count; i++)
        datum_append(step->arena, joined.list, list->items[i % list->count]);
    return (other.kind != DATUM_LIST || append_all(step, joined.list, other.list)) &&
           step_return(step, joined);
}

bool rule_list_insert(Step *step)
{
    DatumList *list = own_items(step);
    if (!list)
        return false;
    int64_t place = clamp_end(step_int(step, "index", INT64_MAX), list->count, false);
    Datum item = step_argument(step, "item");
    datum_append(step->arena, list, item);
    memmove(list->items + place + 1, list->items + place,
            sizeof(Datum) * (size_t)(list->count - 1 - place));
    list->items[place] = item;
    return step_return(step, step->arguments[0]);
}

bool rule_list_pop(Step *step)
{
    DatumList *list = own_items(step);
    int place = list ? locate(step, list, "index") : -1;
    if (place < 0)
        return false;
    Datum item = list->items[place];
    list->count--;
    memmove(list->items + place, list->items + place + 1,
            sizeof(Datum) * (size_t)(list->count - place));
    return step_return(step, item);
}

bool rule_list_fold(Step *step)
{
    const DatumList *list = own_items(step);
    FormulaOp op = step_is(step, "sum(")         ? FORMULA_ADD
                   : step_is(step, "prim::min(") ? FORMULA_MIN
                                                 : FORMULA_MAX;
    if (!list || list->count == 0)
        return step_give_up(step);
    Datum total = list->items[0];
    for (int i = 1; i < list->count; i++)
        total = formula_apply(op, total, list->items[i]);
    return step_return(step, total);
}

/* One true item settles any(), and one false item all(). */
bool rule_list_test(Step *step)
{
    const DatumList *list = own_items(step);
    bool settling = step_is(step, "any("), is_known = list != NULL;
    for (int i = 0; list && i < list->count; i++) {
        if (!datum_is_number(list->items[i]))
            is_known = false;
        else if ((datum_real(list->items[i]) != 0) == settling)
            return step_return(step, datum_bool(settling));
    }
    return is_known ? step_return(step, datum_bool(!settling)) : step_give_up(step);
}

bool rule_dict_parts(Step *step)
{
    if (step_is(step, "dict("))
        return step_return(step, datum_new_list(step->arena, DATUM_DICT, 0));
    const DatumList *dict = own_items(step);
    if (!dict || !step_afford(step, dict->count))
        return false;
    Datum parts = datum_new_list(step->arena, DATUM_LIST, dict->count / 2);
    for (int i = 0; i < parts.list->count; i++) {
        const Datum *entry = dict->items + (ptrdiff_t)2 * i;
        Datum part = entry[step_is(step, "values(")];
        if (step_is(step, "items(")) {
            part = datum_new_list(step->arena, DATUM_TUPLE, 2);
            memcpy(part.list->items, entry, 2 * sizeof(Datum));
        }
        parts.list->items[i] = part;
    }
    return step_return(step, parts);
}
