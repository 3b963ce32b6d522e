/* A stored value's strides stay open until something depends on them. */
#include "analysis/inductor/lower/internal.h"

enum { PADDING_BYTES = 128, PADDED_STRIDE = 1024 };

Tensor *layout_new(Lowerer *l, Device device, Dtype dtype, SizeList sizes)
{
    Tensor model = {dtype, sizes.count, ARENA_NEW(l->arena, Size, sizes.count),
                    ARENA_NEW(l->arena, Size, sizes.count), .device = device};
    Size stride = size_of(1);
    for (int d = sizes.count - 1; d >= 0; d--) {
        model.sizes[d] = sizes.items[d];
        model.strides[d] = stride;
        stride = size_mul(stride, sizes.items[d]);
    }
    return arena_copy(l->arena, &model, sizeof model);
}

Tensor *layout_clone(Lowerer *l, const Tensor *layout)
{
    Tensor model = {layout->dtype,
                    layout->rank,
                    ARENA_NEW(l->arena, Size, layout->rank),
                    ARENA_NEW(l->arena, Size, layout->rank),
                    layout->offset,
                    layout->device,
                    .guessed = layout->guessed};
    for (int d = 0; d < layout->rank; d++) {
        model.sizes[d] = layout->sizes[d];
        model.strides[d] = layout->strides[d];
    }
    return arena_copy(l->arena, &model, sizeof model);
}

Size layout_locate(const Tensor *layout, SizeList at)
{
    Size index = layout->offset;
    for (int d = 0; d < layout->rank && d < at.count; d++) {
        if (!size_is_one(layout->sizes[d]))
            index = size_add(index, size_mul(at.items[d], layout->strides[d]));
    }
    return index;
}

/* From each dimension's rank to the dimensions from the innermost out, or back. */
static void invert_order(const int *order, int count, int *inverse)
{
    for (int d = 0; d < count; d++)
        inverse[order[d]] = d;
}

static void fill_strides(Tensor *layout, const int *innermost_first)
{
    Size stride = size_of(1);
    for (int i = 0; i < layout->rank; i++) {
        layout->strides[innermost_first[i]] = stride;
        stride = size_mul(stride, layout->sizes[innermost_first[i]]);
    }
}

void layout_set_order(Tensor *layout, const int *order)
{
    int innermost_first[RANK_LIMIT] = {0};
    invert_order(order, layout->rank, innermost_first);
    fill_strides(layout, innermost_first);
}

void stride_order(SizeList strides, int *order)
{
    for (int d = 0; d < strides.count; d++) {
        order[d] = 0;
        for (int other = 0; other < strides.count; other++) {
            int64_t own = size_hint(strides.items[d]), theirs = size_hint(strides.items[other]);
            order[d] += theirs < own || (theirs == own && other > d);
        }
    }
}

void channels_last_order(int rank, int *order)
{
    for (int d = 0; d < rank; d++)
        order[d] = d == 0 ? rank - 1 : d == 1 ? 0 : rank - d;
}

static bool is_dense_in(const Tensor *layout, const int *innermost_first)
{
    Size stride = size_of(1);
    for (int i = 0; i < layout->rank; i++) {
        int d = innermost_first ? innermost_first[i] : layout->rank - 1 - i;
        if (!size_is_one(layout->sizes[d]) && !size_same(layout->strides[d], stride))
            return false;
        stride = size_mul(stride, layout->sizes[d]);
    }
    return true;
}

bool layout_is_contiguous(const Tensor *layout)
{
    return is_dense_in(layout, NULL);
}

bool layout_is_channels_last(const Tensor *layout)
{
    static const int image[] = {1, 3, 2, 0}, volume[] = {1, 4, 3, 2, 0};
    return (layout->rank == 4 || layout->rank == 5) && !size_is_one(layout->sizes[1]) &&
           is_dense_in(layout, layout->rank == 4 ? image : volume);
}

bool layout_has_order(const Tensor *layout, const int *order)
{
    int innermost_first[RANK_LIMIT] = {0};
    invert_order(order, layout->rank, innermost_first);
    int64_t last = 0;
    for (int i = 0; i < layout->rank; i++) {
        int d = innermost_first[i];
        if (size_is_one(layout->sizes[d]))
            continue;
        if (size_hint(layout->strides[d]) < last)
            return false;
        last = size_hint(layout->strides[d]);
    }
    return true;
}

/* Long rows start at aligned addresses. */
void layout_pad(Lowerer *l, Tensor *layout)
{
    if (!l->may_pad || layout->rank < 2 || layout_is_channels_last(layout))
        return;
    for (int d = 0; d < layout->rank; d++) {
        if (layout->sizes[d].expr || layout->strides[d].expr)
            return;
    }
    int order[RANK_LIMIT] = {0}, innermost_first[RANK_LIMIT] = {0};
    stride_order(tensor_stride_list(layout), order);
    invert_order(order, layout->rank, innermost_first);
    int64_t strides[RANK_LIMIT] = {0}, stride = 1;
    int64_t alignment = PADDING_BYTES / MAX(dtype_size(layout->dtype), 1);
    bool is_padded = false;
    for (int i = 0; i < layout->rank; i++) {
        if (stride > PADDED_STRIDE && stride % alignment) {
            stride += alignment - stride % alignment;
            is_padded = true;
        }
        strides[innermost_first[i]] = stride;
        stride = size_compute(EXPR_MUL, stride, layout->sizes[innermost_first[i]].value);
    }
    for (int d = 0; is_padded && d < layout->rank; d++)
        layout->strides[d] = size_of(strides[d]);
}

const Tensor *lazy_layout(const Lowerer *l, const Lazy *x)
{
    if (x->strided)
        return x->strided;
    const Lazy *target = l->states.items[x->backing->buffer].target;
    return target && lazy_has_layout(target) ? lazy_layout(l, target)
                                             : lowerer_buffer(l, x->backing->buffer)->layout;
}

bool lazy_is_flexible(const Lowerer *l, const Lazy *x)
{
    return lazy_is_stored(x) && !x->strided &&
           lowerer_buffer(l, x->backing->buffer)->layout_kind == LAYOUT_FLEXIBLE;
}

void buffer_fix_layout(Lowerer *l, int buffer, bool may_pad)
{
    LoweredBuffer *stored = lowerer_buffer(l, buffer);
    if (stored->layout_kind != LAYOUT_FLEXIBLE)
        return;
    if (may_pad)
        layout_pad(l, stored->layout);
    stored->layout_kind = LAYOUT_FIXED;
}

void buffer_freeze_layout(Lowerer *l, int buffer)
{
    buffer_fix_layout(l, buffer, true);
}

/* Each load votes for the order in which it reads memory. False if there is none. */
static bool order_like_reads(Lowerer *l, const LazyLoops *loops, int *innermost_first)
{
    int rank = loops->sizes.count, row_count = 0;
    CalcList steps = {0};
    calc_list_steps(l, calc_resolve(l, loops->body), &steps);
    int64_t *votes = NEW(int64_t, (size_t)steps.count * (size_t)rank);
    FOR_EACH (step, &steps) {
        if ((*step)->kind != CALC_LOAD)
            continue;
        int64_t strides[RANK_LIMIT];
        index_stride_hints((*step)->index, loops->ranges.count, strides);
        for (int d = 0; d < rank; d++) {
            int loop = index_as_variable(loops->stores_at.items[d]);
            votes[row_count * rank + d] =
                loop >= 0 && loop < loops->ranges.count ? strides[loop] : 0;
        }
        row_count++;
    }
    if (row_count)
        pick_loop_order(votes, row_count, loops->sizes, innermost_first);
    free(votes);
    vec_free(&steps);
    return row_count;
}

void buffer_decide_layout(Lowerer *l, int buffer)
{
    const LazyLoops *loops = l->states.items[buffer].loops;
    if (lowerer_buffer(l, buffer)->layout_kind != LAYOUT_FLEXIBLE)
        return;
    int innermost_first[RANK_LIMIT];
    if (loops && loops->sizes.count > 1 && order_like_reads(l, loops, innermost_first))
        fill_strides(lowerer_buffer(l, buffer)->layout, innermost_first);
    buffer_freeze_layout(l, buffer);
}

const Tensor *lazy_decide_layout(Lowerer *l, const Lazy *x)
{
    buffer_decide_layout(l, x->backing->buffer);
    return lazy_layout(l, x);
}
