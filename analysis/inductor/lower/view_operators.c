/* The operators that move no data. Each checks its arguments, since a dump may hold anything. */
#include "analysis/inductor/lower/internal.h"

static bool lower_same(Lowerer *l, const LoweringCall *call)
{
    (void)l;
    return call_gives(call, call_tensor(call, 0));
}

static bool lower_nothing(Lowerer *l, const LoweringCall *call)
{
    (void)l;
    return !call_expected(call, 0);
}

/* Eager mode has worked out the sizes, whichever way the operator spells them. But where a view was
 * given a 2, it may have come to s0//(s0//2), and Inductor goes by what was given. */
static SizeList sizes_asked_for(Lowerer *l, const LoweringCall *call, const Tensor *expected)
{
    SizeList sizes = tensor_size_list(expected);
    Datum given = call_datum(call, 1);
    if (!call->row->variant || given.kind != DATUM_LIST || given.list->count != sizes.count)
        return sizes;
    Size *asked = ARENA_NEW(l->arena, Size, sizes.count);
    for (int d = 0; d < sizes.count; d++) {
        Datum size = given.list->items[d];
        bool is_stated = size.kind == DATUM_INT && size.integer.value == sizes.items[d].value;
        asked[d] = is_stated ? size.integer : sizes.items[d];
    }
    return (SizeList){asked, sizes.count};
}

static bool lower_reshape(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    const Tensor *expected = call_expected(call, 0);
    if (!expected)
        return false;
    if (expected->dtype == x->dtype)
        return tensor_numel(expected).value == size_list_product(x->sizes).value &&
               call_gives(call, lazy_reshape(l, x, sizes_asked_for(l, call, expected)));
    if (dtype_size(expected->dtype) != dtype_size(x->dtype) ||
        dtype_class(expected->dtype) == CLASS_COMPLEX || dtype_class(x->dtype) == CLASS_COMPLEX)
        return false;
    if (!lazy_has_layout(x)) {
        x = lazy_reindex(l, x, x->sizes, index_variables(l->scope, 0, x->sizes.count));
        x->dtype = expected->dtype;
        return call_gives(call, x);
    }
    Tensor *layout = layout_clone(l, lazy_decide_layout(l, x));
    layout->dtype = expected->dtype;
    return call_gives(call, lazy_strided(l, x, layout));
}

static bool lower_permute(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    SizeList given = call_integers(l, call, 1);
    int rank = x->sizes.count, dimensions[LAZY_RANK_LIMIT];
    uint32_t seen = 0;
    if (given.count != rank)
        return false;
    for (int d = 0; d < rank; d++) {
        dimensions[d] = dimension_wrap(given.items[d].value, rank);
        if (dimensions[d] < 0 || seen >> dimensions[d] & 1)
            return false;
        seen |= 1U << dimensions[d];
    }
    return call_gives(call, lazy_permute(l, x, dimensions));
}

static bool lower_transpose(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    int rank = x->sizes.count, dimensions[LAZY_RANK_LIMIT];
    int first = call_dimension(call, 1, rank, 0), second = call_dimension(call, 2, rank, -1);
    for (int d = 0; d < rank; d++)
        dimensions[d] = d == first ? second : d == second ? first : d;
    return first >= 0 && second >= 0 && call_gives(call, lazy_permute(l, x, dimensions));
}

bool lazy_expands_to(const Lazy *x, SizeList sizes)
{
    int skipped = sizes.count - x->sizes.count;
    for (int d = 0; skipped >= 0 && d < x->sizes.count; d++) {
        Size size = x->sizes.items[d];
        if (!size_is_one(size) && size.value != sizes.items[skipped + d].value)
            return false;
    }
    return skipped >= 0;
}

static bool lower_expand(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    const Tensor *expected = call_expected(call, 0);
    if (!expected || !lazy_expands_to(x, tensor_size_list(expected)))
        return false;
    /* Inductor counts the repeats from the sizes as they are written, any -1 among them. */
    SizeList given = call_integers(l, call, 1), sizes = tensor_size_list(expected);
    return call_gives(call, lazy_expand_as_written(l, x, sizes, given.count ? given : sizes));
}

/* Or -1. */
static int dimension_of(const LoweringCall *call, int place)
{
    int rank = call_tensor(call, 0)->sizes.count;
    return rank ? call_dimension(call, place, rank, 0) : -1;
}

static bool lower_slice(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    int dimension = dimension_of(call, 1);
    Datum step = call_datum(call, 4).kind == DATUM_INT ? call_datum(call, 4) : datum_int(1);
    if (dimension < 0 || step.integer.value <= 0 || call_datum(call, 2).kind == DATUM_UNKNOWN ||
        call_datum(call, 3).kind == DATUM_UNKNOWN)
        return false;
    Size start, end;
    slice_bounds(x->sizes.items[dimension], call_datum(call, 2), call_datum(call, 3), &start, &end);
    return call_gives(call, lazy_slice(l, x, dimension, start, end, step.integer));
}

static bool lower_select(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    int dimension = dimension_of(call, 1);
    if (dimension < 0)
        return false;
    Size index = call_datum(call, 2).integer;
    if (index.value < 0)
        index = size_add(index, x->sizes.items[dimension]);
    return call_gives(call, lazy_select(l, x, dimension, index));
}

enum { PARTS_SPLIT, PARTS_UNBIND };

static bool lower_parts(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    bool unbinds = call->row->variant == PARTS_UNBIND;
    int dimension = dimension_of(call, unbinds ? 1 : 2);
    if (dimension < 0 || call->result_count != 1 || !call->results->count)
        return false;
    Size start = size_of(0);
    for (int i = 0; i < call->results->count; i++) {
        LazyValue *part = &call->results->items[i];
        if (part->datum.kind != DATUM_TENSOR ||
            part->datum.tensor->rank + unbinds != x->sizes.count)
            return false;
        Size end = size_add(start, unbinds ? size_of(1) : part->datum.tensor->sizes[dimension]);
        part->tensor = unbinds ? lazy_select(l, x, dimension, start)
                               : lazy_slice(l, x, dimension, start, end, size_of(1));
        start = end;
    }
    return true;
}

static bool lower_diagonal(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    int first = dimension_of(call, 2), second = call_dimension(call, 3, x->sizes.count, 1);
    return first >= 0 && second >= 0 && first != second &&
           call_gives(call, lazy_diagonal(l, x, call_integer(call, 1, 0), first, second));
}

static bool lower_unfold(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    int dimension = dimension_of(call, 1), rank = x->sizes.count;
    Size window = call_datum(call, 2).integer, step = call_datum(call, 3).integer;
    if (dimension < 0 || step.value <= 0)
        return false;
    Size size = x->sizes.items[dimension];
    Size count = size_add(index_floor_div(size_sub(size, window), step), size_of(1));
    lazy_mark_reuse(l, x, size_hint(size_ceil_div(size_mul(count, window), size)), false);
    SizeList sizes = sizes_insert(l, sizes_with(l, x->sizes, dimension, count), rank, window);
    SizeList at = index_variables(l->scope, 0, rank);
    Size place = size_add(size_mul(at.items[dimension], step), index_variable(l->scope, rank));
    return call_gives(call, lazy_reindex(l, x, sizes, sizes_with(l, at, dimension, place)));
}

static bool lower_as_strided(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    SizeList sizes = call_integers(l, call, 1), strides = call_integers(l, call, 2);
    Size offset = call_datum(call, 3).kind == DATUM_INT ? call_datum(call, 3).integer
                  : x->strided                          ? x->strided->offset
                                                        : size_of(0);
    if (sizes.count != strides.count)
        return false;
    x = lazy_as_strided(l, x, sizes, strides, offset);
    return call_gives(call, call->row->variant ? lazy_clone(l, x) : x);
}

/* Inductor takes the dimensions sorted by stride for their ranks, which is the inverse. */
static bool lower_copy_strided(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    SizeList strides = call_integers(l, call, 1);
    if (strides.count != x->sizes.count)
        return false;
    int order[LAZY_RANK_LIMIT];
    for (int d = 0; d < strides.count; d++) {
        int place = d;
        for (; place && strides.items[order[place - 1]].value > strides.items[d].value; place--)
            order[place] = order[place - 1];
        order[place] = d;
    }
    return call_gives(call, lazy_require_order(l, x, order, false, STORED_STRIDES));
}

static bool lower_force_stride_order(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    SizeList strides = call_integers(l, call, 1);
    if (strides.count != x->sizes.count)
        return false;
    int order[LAZY_RANK_LIMIT];
    stride_order(strides, order);
    return call_gives(call, lazy_require_order(l, x, order, false, STORED_STRIDES));
}

const LoweringRow view_lowerings[] = {
    {"alias detach detach_ lift lift_fresh prims::view_of", lower_same, "T"},
    {"size stride numel dim storage_offset sym_size is_contiguous _assert_tensor_metadata",
     lower_nothing, "T"},
    {"view reshape _unsafe_view", lower_reshape, "T", .variant = true},
    {"squeeze unsqueeze", lower_reshape, "T"},
    {"permute", lower_permute, "TI"},
    {"transpose t", lower_transpose, "T"},
    {"expand expand_as", lower_expand, "T"},
    {"slice", lower_slice, "T"},
    {"select", lower_select, "Tii"},
    {"split split_with_sizes", lower_parts, "T", .variant = PARTS_SPLIT},
    {"unbind", lower_parts, "T", .variant = PARTS_UNBIND},
    {"diagonal", lower_diagonal, "T"},
    {"unfold", lower_unfold, "Tiii"},
    {"as_strided", lower_as_strided, "TII", WANTS_STORED_INPUTS},
    {"as_strided_copy", lower_as_strided, "TII", WANTS_STORED_INPUTS, .variant = true},
    {"prims::copy_strided", lower_copy_strided, "TI"},
    {"prims::inductor_force_stride_order", lower_force_stride_order, "TI"},
    {0},
};
