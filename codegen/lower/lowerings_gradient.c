/* The gradients of pools and of a convolution's weight. None scatters: an element goes over the
 * windows that may hold it, so any number of threads give the same sum. */
#include "codegen/lower/window.h"

static bool is_adaptive(const Member *member)
{
    return overload_find(member->overload, "kernel_size") < 0;
}

static Size window_span(const Axis *axis)
{
    return size_add(size_mul(size_sub(axis->taps, size_of(1)), axis->dilation), size_of(1));
}

/* How many of the `count` windows along a dimension may hold one element. */
static Size count_holders(const Member *member, int i, const Axis *axis, Size count)
{
    if (!is_adaptive(member))
        return size_ceil_div(window_span(axis), member_size(member, "stride", i, axis->taps));
    return size_divides(count, axis->size) ? size_of(1)
                                           : size_add(size_ceil_div(count, axis->size), size_of(1));
}

/* The `nth` of those for the element at `at`. It may be out of range, or miss the element. */
static Index find_holder(Lowering *lowering, const Member *member, int i, const Axis *axis,
                         Size count, Index at, Index nth)
{
    StepBuilder *builder = &lowering->builder;
    Index holder, rest;
    if (!is_adaptive(member)) {
        lower_divide(lowering, index_plus(at, axis->padding),
                     member_size(member, "stride", i, axis->taps), &holder, &rest);
        return index_add(builder, holder, nth, size_of(-1));
    }
    if (size_divides(count, axis->size))
        lower_divide(lowering, at, axis->taps, &holder, &rest);
    else
        lower_divide(lowering, index_add(builder, (Index){0}, at, count), axis->size, &holder,
                     &rest);
    return index_add(builder, holder, nth, size_of(1));
}

static StepId holds(Lowering *lowering, const Axis *axis, Index at)
{
    StepBuilder *builder = &lowering->builder;
    Index offset = index_add(builder, at, axis->start, size_of(-1));
    return axis->end < 0 ? lower_is_within(lowering, offset, axis->taps)
                         : step_with(builder, FORMULA_GE, index_step(builder, offset), 0);
}

StepId lower_pool_gradient(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *gradient = member->arguments[0].tensor, *image = maker_tensor(lowering->maker);
    const Tensor *indices = member_tensor(member, "indices");
    int count = member->overload->row->rank, first = image->rank - count;
    if (is_empty(gradient))
        return lower_size(lowering, size_of(0), image->dtype);
    const Size *sizes = image->sizes + first, *windows = gradient->sizes + first;
    Axis axes[SPATIAL_LIMIT];
    Size holders[SPATIAL_LIMIT];
    for (int i = 0; i < count; i++) {
        axes[i] = pool_axis(lowering, member, i, (Index){0}, sizes[i], windows[i]);
        holders[i] = count_holders(member, i, &axes[i], windows[i]);
    }
    Tap tap = taps_begin(lowering, at, image->rank, holders, count);
    for (int i = 0, d = first; i < count; i++, d++) {
        Index holder = find_holder(lowering, member, i, &axes[i], windows[i], at[d],
                                   tap.fold.at[image->rank + i]);
        tap_move(lowering, &tap, d, holder, windows[i]);
        if (indices)
            continue;
        axes[i] = pool_axis(lowering, member, i, holder, sizes[i], windows[i]);
        tap.counts = step_apply(builder, FORMULA_AND, tap.counts, holds(lowering, &axes[i], at[d]));
    }
    StepId term = lower_working(lowering, gradient, tap.at);
    if (indices) {
        StepId place = index_step(builder, lower_flatten(lowering, at + first, sizes, count));
        StepId is_largest =
            step_apply(builder, FORMULA_EQ, lower_working(lowering, indices, tap.at), place);
        tap.counts = step_apply(builder, FORMULA_AND, tap.counts, is_largest);
    } else {
        term = step_apply(builder, FORMULA_DIV, term,
                          step_cast(builder, pool_divisor(lowering, member, axes, count),
                                    step_at(builder, term)->dtype));
    }
    return taps_fold(lowering, &tap, FORMULA_ADD, term);
}

/* The taps are the whole gradient of one channel: its batch, and then its pixels. */
StepId lower_weight_gradient(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *gradient = member->arguments[0].tensor, *image = member->arguments[1].tensor;
    const Tensor *weight = maker_tensor(lowering->maker);
    int rank = weight->rank;
    Size sizes[SPATIAL_LIMIT + 1] = {gradient->sizes[0]};
    memcpy(sizes + 1, gradient->sizes + 2, sizeof(Size) * (size_t)(rank - 2));
    Index group, within;
    lower_divide(lowering, at[0],
                 size_floor_div(weight->sizes[0], member_size(member, "groups", 0, size_of(1))),
                 &group, &within);
    Tap tap = taps_begin(lowering, at, rank, sizes, rank - 1);
    Index *window = lower_indices(lowering, tap.fold.at + rank - 1, rank);
    tap.at[0] = window[0] = tap.fold.at[rank];
    window[1] = at[0];
    tap.at[1] = index_add(builder, at[1], group, weight->sizes[1]);
    for (int i = 0, d = 2; d < rank; i++, d++) {
        Index start = index_add(builder, index_minus((Index){0}, convolution_padding(member, i)),
                                window[d], member_size(member, "stride", i, size_of(1)));
        tap_move(lowering, &tap, d,
                 index_add(builder, start, at[d], member_size(member, "dilation", i, size_of(1))),
                 image->sizes[d]);
    }
    return taps_fold(lowering, &tap, FORMULA_ADD,
                     step_apply(builder, FORMULA_MUL, lower_working(lowering, gradient, window),
                                lower_working(lowering, image, tap.at)));
}
