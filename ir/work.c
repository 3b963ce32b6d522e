#include "ir/work.h"

static const struct {
    const char *name;
    Work work;
} forms[] = {
#define X(name, work, function) {name, WORK_##work},
#include "ir/forms.def"
#undef X
};

bool overload_is(const Overload *overload, const char *name)
{
    const char *schema = overload->row->schema;
    size_t length = strcspn(name, "*");
    return strncmp(schema, name, length) == 0 && (name[length] || schema[length] == '(');
}

bool overload_name_has(const Overload *overload, const char *part)
{
    const char *schema = overload->row->schema, *found = strstr(schema, part);
    return found && found < strchr(schema, '(');
}

int overload_form(const Overload *overload)
{
    for (int i = 0; !overload->formula && overload->row->rule < RULE_SCALAR && i < COUNT_OF(forms);
         i++) {
        if (overload_is(overload, forms[i].name))
            return i;
    }
    return -1;
}

Work overload_work(const Overload *overload)
{
    int form = overload_form(overload);
    if (form >= 0)
        return forms[form].work;
    return overload->formula && overload->row->rule < RULE_SCALAR ? WORK_POINTWISE : WORK_NONE;
}

uint64_t dims_named(Datum dims, int rank)
{
    if (dims.kind == DATUM_INT) {
        int64_t dim = dims.integer.value + (dims.integer.value < 0 ? rank : 0);
        return dim >= 0 && dim < rank ? UINT64_C(1) << dim : 0;
    }
    uint64_t bits = 0;
    for (int i = 0; datum_has_items(dims) && i < dims.list->count; i++)
        bits |= dims_named(dims.list->items[i], rank);
    return bits;
}

uint64_t overload_reduced_dims(const Overload *overload, Datum dims, int rank)
{
    uint64_t bits = dims_named(dims, rank);
    /* any and all take an empty list at its word. */
    bool is_literal = overload->row->promotion == PROMOTE_BOOL && datum_has_items(dims);
    return bits || is_literal ? bits : UINT64_MAX;
}

int overload_spatial_rank(const Overload *overload, int rank)
{
    const char *schema = overload->row->schema;
    char digit = schema[strcspn(schema, "123(")];
    return digit == '(' ? rank - 2 : digit - '0';
}

bool overload_writes_elements(const Overload *overload)
{
    return overload->written >= 0 && overload->row->rule < RULE_SCALAR &&
           !(overload->row->flags & OP_VIEW) && overload->row->rule != RULE_DROPOUT;
}
