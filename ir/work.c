#include "ir/work.h"

Work overload_work(const Overload *overload)
{
    static const Work kinds[LOWER_COUNT] = {
#define X(name, work, function) [LOWER_##name] = WORK_##work,
#include "ir/operator_lowerings.def"
#undef X
    };
    return overload->formula && overload->row->rule < RULE_SCALAR ? WORK_POINTWISE
                                                                  : kinds[overload->row->lowering];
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
    return overload->row->rank ? overload->row->rank : rank - 2;
}

int overload_first_factor(const Overload *overload)
{
    return overload_find(overload, "beta") >= 0; /* which scales what comes before */
}

bool overload_writes_elements(const Overload *overload, const Datum *arguments)
{
    if (overload->row->each)
        return overload->parameters[0].alias == ALIAS_WRITTEN;
    return overload->written >= 0 && overload->row->rule < RULE_SCALAR &&
           !(overload->row->flags & OP_VIEW) &&
           (overload->row->rule != RULE_DROPOUT || !arguments ||
            !overload_may_hide_effects(overload, arguments));
}

bool overload_works_in_place(const Overload *overload)
{
    Work work = overload_work(overload);
    return work == WORK_POINTWISE ||
           (work == WORK_SCATTER && overload->written == 0 && overload->row->rule == RULE_LIKE);
}

FormulaOp reduction_named(const char *name)
{
    static const struct {
        const char *name;
        FormulaOp op;
    } reductions[] = {{"add", FORMULA_ADD},      {"sum", FORMULA_ADD},  {"mean", FORMULA_ADD},
                      {"multiply", FORMULA_MUL}, {"prod", FORMULA_MUL}, {"amax", FORMULA_MAX},
                      {"amin", FORMULA_MIN}};
    for (int i = 0; i < COUNT_OF(reductions); i++) {
        if (strcmp(name, reductions[i].name) == 0)
            return reductions[i].op;
    }
    return 0;
}
