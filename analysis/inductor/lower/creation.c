/* Tensors that are made from numbers, or by repeating another. */
#include "analysis/inductor/lower/internal.h"

enum { INLINED_CONSTANT = 8 };

Lazy *lazy_full(Lowerer *l, Device device, Dtype dtype, SizeList sizes, Datum number)
{
    return lazy_pointwise(l, device, dtype, sizes, calc_number(l, number, dtype));
}

/* A buffer whose loops have no iterations. */
Lazy *lazy_empty(Lowerer *l, const Tensor *layout)
{
    Lazy *x = lazy_full(l, layout->device, layout->dtype, tensor_size_list(layout), datum_int(0));
    int buffer = lazy_store(l, x, STORED_EMPTY);
    x->backing->loops->ranges.items = ARENA_NEW(l->arena, Size, layout->rank);
    lowerer_buffer(l, buffer)->layout = layout_clone(l, layout);
    lowerer_buffer(l, buffer)->layout->offset = size_of(0);
    buffer_fix_layout(l, buffer, false);
    return x;
}

/* An element that the dump does not give is taken to differ from the others. */
static const Calc *pick_element(Lowerer *l, const Tensor *tensor, int start, int end)
{
    if (end - start <= 1)
        return calc_number(l, tensor->elements ? tensor->elements[start] : datum_float(start + 0.1),
                           tensor->dtype);
    int middle = start + (end - start) / 2;
    const Calc *is_low = CALC(l, "lt", calc_index(l, index_variable(l->scope, 0), DTYPE_LONG),
                              calc_constant(l, middle, DTYPE_LONG));
    return CALC(l, "where", is_low, pick_element(l, tensor, start, middle),
                pick_element(l, tensor, middle, end));
}

Lazy *lazy_given_constant(Lowerer *l, const Tensor *tensor, const char *name)
{
    Size numel = tensor_numel(tensor);
    if (tensor->rank <= 1 && !numel.expr && numel.value > 0 && numel.value <= INLINED_CONSTANT &&
        !tensor->guessed && dtype_class(tensor->dtype) < CLASS_COMPLEX)
        return lazy_pointwise(l, tensor->device, tensor->dtype, tensor_size_list(tensor),
                              pick_element(l, tensor, 0, (int)numel.value));
    int buffer = lowerer_add_buffer(l, -1, LAYOUT_FIXED, tensor);
    lowerer_buffer(l, buffer)->kind = BUFFER_CONSTANT;
    lowerer_buffer(l, buffer)->name = name;
    return lazy_from_buffer(l, buffer);
}

static bool give_like_eager(Lowerer *l, const LoweringCall *call, const Calc *body)
{
    const Tensor *expected = call_expected(call, 0);
    return call_gives(call, lazy_pointwise(l, expected->device, expected->dtype,
                                           tensor_size_list(expected), body));
}

/* The variant is the place of the value. */
static bool lower_full(Lowerer *l, const LoweringCall *call)
{
    const Tensor *expected = call_expected(call, 0);
    LazyValue value = call_argument(call, call->row->variant);
    if (!expected || (value.tensor && value.tensor->sizes.count))
        return false;
    return give_like_eager(l, call,
                           value.tensor ? lazy_body(l, value.tensor)
                                        : calc_number(l, value.datum, expected->dtype));
}

static bool lower_empty(Lowerer *l, const LoweringCall *call)
{
    const Tensor *expected = call_expected(call, 0);
    if (expected && !call->row->variant)
        expected = layout_new(l, expected->device, expected->dtype, tensor_size_list(expected));
    return expected && call_gives(call, lazy_empty(l, expected));
}

/* The variant is the place of the start, and the step is the third argument. */
static bool lower_iota(Lowerer *l, const LoweringCall *call)
{
    const Tensor *expected = call_expected(call, 0);
    if (!expected || expected->rank != 1)
        return false;
    Size at = loop_variables(l, tensor_size_list(expected)).items[0];
    Size index = size_add(size_mul(call_datum(call, 2).integer, at),
                          call_datum(call, call->row->variant).integer);
    return give_like_eager(l, call, calc_index(l, index, expected->dtype));
}

static bool lower_repeat(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call_tensor(call, 0);
    SizeList repeats = call_integers(l, call, 1), old = x->sizes;
    if (repeats.count < old.count || repeats.count > LAZY_RANK_LIMIT)
        return false;
    while (old.count < repeats.count)
        old = sizes_insert(l, old, 0, size_of(1));
    x = lazy_reshape(l, x, old);
    SizeList sizes = old;
    bool only_expands = true;
    for (int d = 0; d < old.count; d++) {
        sizes = sizes_with(l, sizes, d, size_mul(old.items[d], repeats.items[d]));
        only_expands &= size_is_one(old.items[d]) || size_is_one(repeats.items[d]);
    }
    if (!size_hint(size_list_product(sizes)))
        return call_gives(call, lazy_empty(l, layout_new(l, x->device, x->dtype, sizes)));
    if (only_expands)
        return call_gives(call, lazy_clone(l, lazy_expand(l, x, sizes)));
    SizeList at = loop_variables(l, sizes);
    for (int d = 0; d < old.count; d++) {
        if (!size_is_one(repeats.items[d]))
            at = sizes_with(l, at, d, index_modular(at.items[d], size_of(1), old.items[d]));
    }
    lazy_mark_reuse(l, x, size_hint(size_list_product(repeats)), false);
    return call_gives(call, lazy_pointwise(l, x->device, x->dtype, sizes, lazy_read(l, x, at)));
}

const LoweringRow creation_lowerings[] = {
    {"full", lower_full, "", .variant = 1},
    {"scalar_tensor prims::scalar_tensor", lower_full, "", .variant = 0},
    {"empty empty_like new_empty", lower_empty, ""},
    {"empty_strided new_empty_strided", lower_empty, "", .variant = true},
    {"prims::iota", lower_iota, ".ii", .variant = 1},
    {"arange", lower_iota, "iii", .variant = 0},
    {"repeat", lower_repeat, "TI"},
    {0},
};
