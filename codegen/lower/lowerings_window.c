/* Pools, and the convolutions that the library does not take. A tap that falls outside the image
 * loads the nearest element inside, and does not count. */
#include "codegen/lower/window.h"

typedef struct {
    const Tensor *image;
    int first, count; /* of its spatial dimensions */
    Axis axes[SPATIAL_LIMIT];
} Window;

static Axis adaptive_axis(Lowering *lowering, Index at, Size size, Size count)
{
    StepBuilder *builder = &lowering->builder;
    Axis axis = {.taps = size_floor_div(size, count), size_of(1), size, size_of(0), -1};
    if (size_divides(count, size)) {
        axis.start = index_add(builder, (Index){0}, at, axis.taps);
        return axis;
    }
    Index scaled = index_add(builder, (Index){0}, at, size);
    StepId divisor = lower_size(lowering, count, DTYPE_LONG);
    axis.start = index_of_step(
        builder, step_apply(builder, FORMULA_TRUNC_DIV, index_step(builder, scaled), divisor),
        size);
    Index rounded_up = index_plus(scaled, size_add(size, size_sub(count, size_of(1))));
    axis.end = step_apply(builder, FORMULA_TRUNC_DIV, index_step(builder, rounded_up), divisor);
    axis.taps = size_add(axis.taps, size_of(2));
    return axis;
}

static bool is_proper(Size taps, Size dilation, Size padding)
{
    return size_exceeds(taps, 0) && size_exceeds(dilation, 0) && size_exceeds(padding, -1);
}

static bool axis_is_proper(const Axis *axis)
{
    return axis->end >= 0 || is_proper(axis->taps, axis->dilation, axis->padding);
}

Axis pool_axis(Lowering *lowering, const Member *member, int axis, Index at, Size size, Size count)
{
    if (overload_find(member->overload, "kernel_size") < 0)
        return adaptive_axis(lowering, at, size, count);
    Size taps = member_size(member, "kernel_size", axis, size_of(1)),
         padding = member_size(member, "padding", axis, size_of(0));
    return (Axis){index_add(&lowering->builder, index_fixed(size_sub(size_of(0), padding)), at,
                            member_size(member, "stride", axis, taps)),
                  taps,
                  member_size(member, "dilation", axis, size_of(1)),
                  size,
                  padding,
                  -1};
}

static bool read_pool(Lowering *lowering, const Member *member, const Index *at, Window *window)
{
    const Tensor *image = member->arguments[0].tensor, *shape = member->results[0].tensor;
    int count = overload_spatial_rank(member->overload, image->rank);
    *window = (Window){image, image->rank - count, count};
    for (int i = 0, d = window->first; i < count; i++, d++) {
        window->axes[i] = pool_axis(lowering, member, i, at[d], image->sizes[d], shape->sizes[d]);
        if (!axis_is_proper(&window->axes[i]))
            return false;
    }
    return !is_empty(image) && image->dtype != DTYPE_BOOL;
}

Tap taps_begin(Lowering *lowering, const Index *at, int rank, const Size *sizes, int count)
{
    Size *all = ARENA_NEW(lowering->builder.arena, Size, rank + count);
    Index *key = lower_indices(lowering, NULL, rank + count);
    memcpy(key, at, sizeof(Index) * (size_t)rank);
    memcpy(all + rank, sizes, sizeof(Size) * (size_t)count);
    return (Tap){fold_begin(lowering, all, rank + count, UINT64_MAX << rank, key),
                 lower_indices(lowering, at, rank),
                 step_constant(&lowering->builder, datum_bool(true), DTYPE_BOOL)};
}

void tap_move(Lowering *lowering, Tap *tap, int dim, Index place, Size size)
{
    StepBuilder *builder = &lowering->builder;
    tap->counts =
        step_apply(builder, FORMULA_AND, tap->counts, lower_is_within(lowering, place, size));
    tap->at[dim] = index_clamp(builder, place, size);
}

StepId taps_fold(Lowering *lowering, const Tap *tap, FormulaOp op, StepId element)
{
    StepBuilder *builder = &lowering->builder;
    Dtype dtype = step_at(builder, element)->dtype;
    StepId identity = step_constant(builder, fold_identity(op, dtype), dtype);
    return fold_end(lowering, &tap->fold, op, step_select(builder, tap->counts, element, identity));
}

static Tap begin_window(Lowering *lowering, const Window *window, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    int rank = window->image->rank;
    Size sizes[SPATIAL_LIMIT];
    for (int i = 0; i < window->count; i++)
        sizes[i] = window->axes[i].taps;
    Tap tap = taps_begin(lowering, at, rank, sizes, window->count);
    for (int i = 0; i < window->count; i++) {
        const Axis *axis = &window->axes[i];
        Index place = index_add(builder, axis->start, tap.fold.at[rank + i], axis->dilation);
        StepId is_inside =
            axis->end < 0 ? lower_is_within(lowering, place, axis->size)
                          : step_apply(builder, FORMULA_LT, index_step(builder, place), axis->end);
        tap.counts = step_apply(builder, FORMULA_AND, tap.counts, is_inside);
        tap.at[window->first + i] = index_clamp(builder, place, axis->size);
    }
    return tap;
}

StepId lower_max_pool(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    Window window;
    if (!read_pool(lowering, member, at, &window))
        return lower_refuse(lowering, member, "has no proper window");
    Tap tap = begin_window(lowering, &window, at);
    StepId largest =
        taps_fold(lowering, &tap, FORMULA_MAX, lower_working(lowering, window.image, tap.at));
    if (lowering->maker->result == 0)
        return largest;
    /* PyTorch gives the first of equals but the last NaN, so the places of NaNs are complemented.
     */
    tap = begin_window(lowering, &window, at);
    StepId element = lower_working(lowering, window.image, tap.at);
    StepId place =
        index_step(builder, lower_flatten(lowering, tap.at + window.first,
                                          window.image->sizes + window.first, window.count));
    StepId rank = step_select(builder, step_apply(builder, FORMULA_EQ, element, largest), place,
                              step_constant(builder, datum_int(INT64_MAX), DTYPE_LONG));
    rank = step_select(builder, step_apply(builder, FORMULA_NE, element, element),
                       step_apply(builder, FORMULA_NOT, place, 0), rank);
    StepId first = taps_fold(lowering, &tap, FORMULA_MIN, rank);
    return step_apply(builder, FORMULA_MAX, first, step_apply(builder, FORMULA_NOT, first, 0));
}

static StepId window_length(Lowering *lowering, const Axis *axis, bool counts_padding)
{
    StepBuilder *builder = &lowering->builder;
    StepId start = index_step(builder, axis->start);
    if (axis->end >= 0)
        return step_apply(builder, FORMULA_SUB, axis->end, start);
    Size margin = counts_padding ? axis->padding : size_of(0), limit = size_add(axis->size, margin);
    Bounds bounds = index_bounds(axis->start);
    if (size_exceeds(size_add(bounds.low, margin), -1) &&
        size_le(size_add(bounds.high, axis->taps), limit))
        return lower_size(lowering, axis->taps, DTYPE_LONG);
    StepId end =
        step_apply(builder, FORMULA_MIN, index_step(builder, index_plus(axis->start, axis->taps)),
                   lower_size(lowering, limit, DTYPE_LONG));
    return step_apply(builder, FORMULA_SUB, end,
                      counts_padding ? start : step_with(builder, FORMULA_MAX, start, 0));
}

StepId pool_divisor(Lowering *lowering, const Member *member, const Axis *axes, int count)
{
    int64_t given = member_int(member, "divisor_override", 0);
    StepId divisor = lower_size(lowering, size_of(given ? given : 1), DTYPE_LONG);
    for (int i = 0; !given && i < count; i++)
        divisor = step_apply(
            &lowering->builder, FORMULA_MUL, divisor,
            window_length(lowering, &axes[i], member_int(member, "count_include_pad", true)));
    return divisor;
}

StepId lower_average_pool(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    Window window;
    if (!read_pool(lowering, member, at, &window))
        return lower_refuse(lowering, member, "has no proper window");
    Tap tap = begin_window(lowering, &window, at);
    StepId sum =
        taps_fold(lowering, &tap, FORMULA_ADD, lower_working(lowering, window.image, tap.at));
    StepId count = pool_divisor(lowering, member, window.axes, window.count);
    return step_apply(builder,
                      dtype_is_floating(maker_tensor(lowering->maker)->dtype) ? FORMULA_DIV
                                                                              : FORMULA_TRUNC_DIV,
                      sum, step_cast(builder, count, step_at(builder, sum)->dtype));
}

/* Where one tap meets the image along a spatial dimension. `counts` loses those that do not. */
static Index convolved_place(Lowering *lowering, const Member *member, int axis, Index at,
                             Index tap, Size size, StepId *counts)
{
    StepBuilder *builder = &lowering->builder;
    Size stride = member_size(member, "stride", axis, size_of(1)),
         dilation = member_size(member, "dilation", axis, size_of(1));
    Size padding = convolution_padding(member, axis);
    Index place, rest;
    if (member_int(member, "transposed", false)) {
        place = index_add(builder, index_plus(at, padding), tap, size_sub(size_of(0), dilation));
        lower_divide(lowering, place, stride, &place, &rest);
        *counts = step_apply(builder, FORMULA_AND, *counts,
                             step_with(builder, FORMULA_EQ, index_step(builder, rest), 0));
    } else {
        place = index_add(builder, index_add(builder, index_minus((Index){0}, padding), at, stride),
                          tap, dilation);
    }
    *counts = step_apply(builder, FORMULA_AND, *counts, lower_is_within(lowering, place, size));
    return index_clamp(builder, place, size);
}

/* im2col: a row for each channel and tap, and a column for each window. */
static Size count_windows(const Member *member, int axis, Size size)
{
    Size padding = member_size(member, "padding", axis, size_of(0));
    Size span =
        size_mul(member_size(member, "dilation", axis, size_of(1)),
                 size_sub(member_size(member, "kernel_size", axis, size_of(1)), size_of(1)));
    return size_ceil_div(size_sub(size_add(size, size_add(padding, padding)), span),
                         member_size(member, "stride", axis, size_of(1)));
}

/* col2im. A pixel is the sum over the taps, each of which at most one window puts on it. */
StepId lower_folded_patches(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *patches = member->arguments[0].tensor, *image = member->results[0].tensor;
    int channel = image->rank - 3;
    Size rows[3] = {image->sizes[channel]}, windows[2];
    for (int i = 0; i < 2; i++) {
        rows[1 + i] = member_size(member, "kernel_size", i, size_of(1));
        if (!is_proper(rows[1 + i], member_size(member, "dilation", i, size_of(1)),
                       member_size(member, "padding", i, size_of(0))) ||
            !size_exceeds(member_size(member, "stride", i, size_of(1)), 0))
            return lower_refuse(lowering, member, "has no proper window");
        windows[i] = count_windows(member, i, image->sizes[channel + 1 + i]);
    }
    if (!size_exceeds(windows[0], 0) || !size_exceeds(windows[1], 0) ||
        !size_eq(patches->sizes[channel + 1], size_mul(windows[0], windows[1])) ||
        !size_eq(patches->sizes[channel], size_mul(rows[0], size_mul(rows[1], rows[2]))))
        return lower_refuse(lowering, member, "has columns that are not the windows of its image");
    Tap tap = taps_begin(lowering, at, image->rank, rows + 1, 2);
    Index row[3] = {at[channel]}, between;
    for (int i = 0, d = channel + 1; i < 2; i++, d++) {
        Size stride = member_size(member, "stride", i, size_of(1));
        Size back = size_sub(size_of(0), member_size(member, "dilation", i, size_of(1)));
        row[1 + i] = tap.fold.at[image->rank + i];
        Index start = index_plus(index_add(builder, at[d], row[1 + i], back),
                                 member_size(member, "padding", i, size_of(0)));
        tap_move(lowering, &tap, d, start, size_mul(windows[i], stride));
        lower_divide(lowering, tap.at[d], stride, &tap.at[d], &between);
        tap.counts = step_apply(builder, FORMULA_AND, tap.counts,
                                step_with(builder, FORMULA_EQ, index_step(builder, between), 0));
    }
    Index place[] = {at[0], lower_flatten(lowering, row, rows, 3),
                     lower_flatten(lowering, tap.at + channel + 1, windows, 2)};
    return taps_fold(lowering, &tap, FORMULA_ADD,
                     lower_working(lowering, patches, place + !channel));
}

StepId lower_patches(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *image = member->arguments[0].tensor;
    int channel = image->rank - 3;
    Size rows[3] = {image->sizes[channel]}, windows[2];
    for (int i = 0; i < 2; i++) {
        Size padding = member_size(member, "padding", i, size_of(0));
        Size dilation = member_size(member, "dilation", i, size_of(1));
        rows[1 + i] = member_size(member, "kernel_size", i, size_of(1));
        if (!is_proper(rows[1 + i], dilation, padding) || is_empty(image))
            return lower_refuse(lowering, member, "has no proper window");
        windows[i] = count_windows(member, i, image->sizes[channel + 1 + i]);
    }
    Index *row = lower_unflatten(lowering, at[channel], rows, 3);
    Index *window = lower_unflatten(lowering, at[channel + 1], windows, 2);
    Index *own = lower_indices(lowering, NULL, image->rank);
    StepId is_inside = step_constant(builder, datum_bool(true), DTYPE_BOOL);
    own[0] = at[0];
    own[channel] = row[0];
    for (int i = 0, d = channel + 1; i < 2; i++, d++)
        own[d] = convolved_place(lowering, member, i, window[i], row[1 + i], image->sizes[d],
                                 &is_inside);
    StepId element = lower_element(lowering, image, own);
    return step_select(builder, is_inside, element, step_like(builder, element, 0));
}

StepId lower_convolution(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *image = member->arguments[0].tensor, *weight = member->arguments[1].tensor;
    const Tensor *bias = member_tensor(member, "bias"), *shape = maker_tensor(lowering->maker);
    if (!convolution_is_proper(member))
        return lower_refuse(lowering, member, "has arguments that do not fit together");
    int rank = shape->rank, count = weight->rank - 2, channel = rank - count - 1;
    Size groups = member_size(member, "groups", 0, size_of(1));
    Size sizes[SPATIAL_LIMIT + 1] = {size_floor_div(image->sizes[channel], groups)};
    memcpy(sizes + 1, weight->sizes + 2, sizeof(Size) * (size_t)count);
    Index group, within;
    lower_divide(lowering, at[channel], size_floor_div(shape->sizes[channel], groups), &group,
                 &within);

    Tap tap = taps_begin(lowering, at, rank, sizes, 1 + count);
    Index *in_weight = lower_indices(lowering, tap.fold.at + rank - 1, weight->rank);
    tap.at[channel] = index_add(builder, tap.fold.at[rank], group, sizes[0]);
    bool is_transposed = member_int(member, "transposed", false);
    in_weight[0] = is_transposed ? tap.at[channel] : at[channel];
    in_weight[1] = is_transposed ? within : tap.fold.at[rank];
    for (int i = 0, d = channel + 1; i < count; i++, d++)
        tap.at[d] = convolved_place(lowering, member, i, at[d], in_weight[2 + i], image->sizes[d],
                                    &tap.counts);
    StepId term = step_apply(builder, FORMULA_MUL, lower_working(lowering, image, tap.at),
                             lower_working(lowering, weight, in_weight));
    StepId sum = taps_fold(lowering, &tap, FORMULA_ADD, term);
    return bias ? step_apply(builder, FORMULA_ADD, sum, lower_working(lowering, bias, at + channel))
                : sum;
}
