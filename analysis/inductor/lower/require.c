/* A tensor in the layout that its user needs: by settling open strides, or else by a copy. */
#include "analysis/inductor/lower/internal.h"

/* Exactly one of `order` and `strides` is set. */
typedef struct {
    const int *order;
    const SizeList *strides;
    bool may_pad;
    StoredReason reason;
} Requirement;

/* Storing a value where it is wanted, and copying one that is stored already, differ in cost. */
static const StoredReason reason_pairs[][2] = {
    {STORED_OUTPUT, STORED_OUTPUT_STRIDES},
    {STORED_CALL_INPUT, STORED_CALL_STRIDES},
};

static StoredReason reason_for(StoredReason reason, bool is_copy)
{
    for (int i = 0; i < COUNT_OF(reason_pairs); i++) {
        if (reason == reason_pairs[i][0] || reason == reason_pairs[i][1])
            return reason_pairs[i][is_copy];
    }
    return reason;
}

Lazy *lazy_stored_copy(Lowerer *l, const Lazy *x, StoredReason reason)
{
    Lazy *copy = lazy_clone(l, x);
    lazy_store(l, copy, reason_for(reason, lazy_is_stored(x)));
    return copy;
}

static bool was_channels_last(const Lowerer *l, const Backing *backing)
{
    Datum eager = value_table_get(l->lowered->values, backing->value);
    return backing->value && eager.kind == DATUM_TENSOR && tensor_is_channels_last(eager.tensor);
}

/* A view of a stored tensor as strides and an offset; or NULL. Either way its base's are settled.
 */
static Lazy *as_strided_view(Lowerer *l, const Lazy *x)
{
    LoweredBuffer *base = lowerer_buffer(l, x->backing->buffer);
    if (base->layout_kind == LAYOUT_FLEXIBLE && was_channels_last(l, x->backing)) {
        int order[RANK_LIMIT];
        channels_last_order(base->layout->rank, order);
        layout_set_order(base->layout, order);
    }
    buffer_freeze_layout(l, x->backing->buffer);

    SizeList at = loop_variables(l, x->sizes);
    Size index = index_simplify(lazy_locate(l, x, at), x->sizes);
    Tensor *layout = layout_new(l, x->device, x->dtype, x->sizes);
    layout->offset = index_offset(index);
    for (int d = 0; d < layout->rank; d++)
        layout->strides[d] = index_stride(index, d);
    return size_same(layout_locate(layout, at), index) ? lazy_strided(l, x, layout) : NULL;
}

Lazy *lazy_as_input(Lowerer *l, Lazy *x, StoredReason reason)
{
    lazy_store(l, x, reason_for(reason, false));
    if (!x->coordinates)
        return x;
    Lazy *view = as_strided_view(l, x);
    return view ? view : lazy_stored_copy(l, x, reason);
}

static bool strides_agree(const Tensor *layout, SizeList strides)
{
    if (size_same(tensor_numel(layout), size_of(0)))
        return true;
    for (int d = 0; d < layout->rank; d++) {
        if (!size_is_one(layout->sizes[d]) &&
            size_hint(layout->strides[d]) != size_hint(strides.items[d]))
            return false;
    }
    return true;
}

static void set_strides(Tensor *layout, SizeList strides)
{
    for (int d = 0; d < layout->rank; d++)
        layout->strides[d] = strides.items[d];
}

Lazy *lazy_match_strides(Lowerer *l, Lazy *x, SizeList strides)
{
    if (!lazy_has_layout(x) || strides.count != x->sizes.count ||
        size_list_same(tensor_stride_list(lazy_layout(l, x)), strides) ||
        !strides_agree(lazy_layout(l, x), strides))
        return x;
    Tensor *layout = layout_clone(l, lazy_decide_layout(l, x));
    for (int d = 0; d < layout->rank; d++) {
        if (size_is_one(layout->sizes[d]))
            layout->strides[d] = strides.items[d];
    }
    return lazy_strided(l, x, layout);
}

static void impose(Lowerer *l, const Lazy *flexible, Requirement wanted)
{
    Tensor *layout = lowerer_buffer(l, flexible->backing->buffer)->layout;
    if (wanted.strides)
        set_strides(layout, *wanted.strides);
    else
        layout_set_order(layout, wanted.order);
    buffer_fix_layout(l, flexible->backing->buffer, wanted.may_pad);
}

/* NULL if its layout is settled, and is another. */
static Lazy *meet_in_place(Lowerer *l, Lazy *x, Requirement wanted)
{
    const Tensor *layout = lazy_layout(l, x);
    if (wanted.order && layout_has_order(layout, wanted.order)) {
        if (lazy_is_flexible(l, x))
            buffer_freeze_layout(l, x->backing->buffer);
        return x;
    }
    if (lazy_is_flexible(l, x)) {
        impose(l, x, wanted);
        return x;
    }
    if (!wanted.strides)
        return NULL;
    Tensor *exact = layout_clone(l, layout);
    set_strides(exact, *wanted.strides);
    if (wanted.may_pad && !strides_agree(layout, *wanted.strides))
        layout_pad(l, exact);
    return strides_agree(layout, tensor_stride_list(exact))
               ? lazy_match_strides(l, x, tensor_stride_list(exact))
               : NULL;
}

/* Along a stride of 0, only one element is copied. */
static Lazy *meet_by_copy(Lowerer *l, Lazy *x, Requirement wanted)
{
    Lazy *part = x;
    for (int d = 0; wanted.strides && d < x->sizes.count; d++) {
        if (size_same(wanted.strides->items[d], size_of(0)) && size_hint(x->sizes.items[d]) > 1)
            part = lazy_slice(l, part, d, size_of(0), size_of(1), size_of(1));
    }
    Lazy *copy = lazy_stored_copy(l, part, wanted.reason);
    impose(l, copy, wanted);
    return part == x ? copy
                     : lazy_match_strides(l, lazy_expand(l, copy, x->sizes), *wanted.strides);
}

static Lazy *require(Lowerer *l, Lazy *x, Requirement wanted)
{
    if (x->coordinates && lazy_is_stored(x) &&
        !lowerer_buffer(l, x->backing->buffer)->is_allocated_by_call) {
        const Lazy *view = as_strided_view(l, x);
        if (view)
            *x = *view;
    }
    Lazy *met = lazy_has_layout(x) ? meet_in_place(l, x, wanted) : NULL;
    return met ? met : meet_by_copy(l, x, wanted);
}

Lazy *lazy_require_order(Lowerer *l, Lazy *x, const int *order, bool may_pad, StoredReason reason)
{
    Size numel = size_list_product(x->sizes);
    if (!numel.expr && numel.value <= 1)
        return x;
    return require(l, x, (Requirement){order, NULL, may_pad, reason});
}

Lazy *lazy_require_strides(Lowerer *l, Lazy *x, SizeList strides, bool may_pad, StoredReason reason)
{
    if (!x->sizes.count || strides.count != x->sizes.count)
        return x;
    return require(l, x, (Requirement){NULL, &strides, may_pad, reason});
}

Lazy *lazy_require_contiguous(Lowerer *l, Lazy *x, StoredReason reason)
{
    const Tensor *contiguous = layout_new(l, x->device, x->dtype, x->sizes);
    return lazy_require_strides(l, x, tensor_stride_list(contiguous), false, reason);
}
