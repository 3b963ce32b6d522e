/* Operators that move elements by a formula: flips, and a tensor with one part replaced. */
#include "analysis/inductor/lower/table.h"

static bool lower_reverse(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    SizeList dimensions = call_integers(l, call, 1), at = loop_variables(l, x->sizes);
    for (int i = 0; i < dimensions.count && at.count; i++) {
        int64_t d = size_hint(dimensions.items[i]);
        d += d < 0 ? at.count : 0;
        if (d < 0 || d >= at.count)
            return false;
        at = sizes_with(l, at, (int)d,
                        size_sub(size_sub(x->sizes.items[d], size_of(1)), at.items[d]));
    }
    return call_gives(call, lazy_pointwise(l, x->device, x->dtype, x->sizes, lazy_read(l, x, at)));
}

static bool lower_select_scatter(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0), *part = lazy_cast(l, call_tensor(call, 1), x->dtype);
    int d = call_dimension(call, 2, x->sizes.count, 0);
    if (d < 0 || part->sizes.count + 1 != x->sizes.count)
        return false;
    Size index = call_datum(call, 3).integer;
    index = size_hint(index) < 0 ? size_add(index, x->sizes.items[d]) : index;
    const Calc *old = lazy_body(l, x),
               *is_here =
                   CALC(l, "eq", calc_index(l, loop_variables(l, x->sizes).items[d], DTYPE_INT),
                        calc_index(l, index, DTYPE_INT));
    part = lazy_unsqueeze(l, part, d);
    return lazy_expands_to(part, x->sizes) &&
           call_gives(call,
                      lazy_pointwise(l, x->device, x->dtype, x->sizes,
                                     CALC(l, "where", is_here,
                                          lazy_body(l, lazy_spread(l, part, x->sizes)), old)));
}

static bool lower_slice_scatter(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0), *part = lazy_cast(l, call_tensor(call, 1), x->dtype);
    int d = call_dimension(call, 2, x->sizes.count, 0);
    Size start, end, step = size_of(call_integer(call, 5, 1));
    if (d < 0 || !x->sizes.count || step.value < 1)
        return false;
    slice_bounds(x->sizes.items[d], call_datum(call, 3), call_datum(call, 4), &start, &end);
    Size length = index_floor_div(size_add(size_sub(end, start), size_of(step.value - 1)), step);
    SizeList sizes = sizes_with(l, x->sizes, d, length), at = loop_variables(l, x->sizes);
    if (!lazy_expands_to(part, sizes))
        return false;
    const Calc *old = lazy_body(l, x), *inside = NULL;
    part = lazy_expand(l, part, sizes);
    Size offset = size_sub(at.items[d], start);
    if (!size_same(start, size_of(0)))
        inside = calc_compare(l, "ge", at.items[d], start);
    if (!size_same(end, x->sizes.items[d]))
        inside = calc_both(l, inside, calc_compare(l, "lt", at.items[d], end));
    if (step.value != 1)
        inside = calc_both(l, inside,
                           CALC(l, "eq",
                                calc_index(l, index_modular(offset, size_of(1), step), DTYPE_LONG),
                                calc_constant(l, 0, DTYPE_LONG)));
    const Calc *value = lazy_read(l, part, sizes_with(l, at, d, index_floor_div(offset, step)));
    if (inside)
        value = CALC(l, "where", inside, calc_masked(l, inside, value, 0), old);
    return call_gives(call, lazy_pointwise(l, x->device, x->dtype, x->sizes, value));
}

/* No formula undoes these views, so the part is written into a copy. */
static bool write_through(Lowerer *l, const LoweringCall *call, Lazy *copy, Lazy *view,
                          MutateMode mode)
{
    Lazy *part = lazy_cast(l, call_tensor(call, 1), copy->dtype);
    if (!view || !lazy_expands_to(part, view->sizes))
        return false;
    lazy_mutate(l, view, lazy_expand(l, part, view->sizes), mode);
    return call_gives(call, copy);
}

static bool lower_diagonal_scatter(Lowerer *l, const LoweringCall *call)
{
    Lazy *copy = lazy_clone(l, call_tensor(call, 0));
    int first = call_dimension(call, 3, copy->sizes.count, 0),
        second = call_dimension(call, 4, copy->sizes.count, 1);
    return first >= 0 && second >= 0 && first != second &&
           write_through(l, call, copy,
                         lazy_diagonal(l, copy, call_integer(call, 2, 0), first, second),
                         MUTATE_SHARING);
}

static bool lower_as_strided_scatter(Lowerer *l, const LoweringCall *call)
{
    Lazy *copy = lazy_clone(l, call_tensor(call, 0));
    SizeList sizes = call_integers(l, call, 2), strides = call_integers(l, call, 3);
    Size offset = call_datum(call, 4).kind == DATUM_INT ? call_datum(call, 4).integer : size_of(0);
    return sizes.count == strides.count && sizes.count <= LAZY_RANK_LIMIT &&
           write_through(l, call, copy, lazy_as_strided(l, copy, sizes, strides, offset),
                         MUTATE_COPYING);
}

const LoweringRow rearranging_lowerings[] = {
    {"prims::rev", lower_reverse, "TI"},
    {"select_scatter", lower_select_scatter, "TTii"},
    {"slice_scatter", lower_slice_scatter, "TT"},
    {"diagonal_scatter", lower_diagonal_scatter, "TT"},
    {"as_strided_scatter", lower_as_strided_scatter, "TTII"},
    {0},
};
