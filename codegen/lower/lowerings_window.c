/* Pools, and the convolutions that the library does not take. A tap that falls outside the image
 * loads the nearest element inside, and does not count. */
#include "codegen/lower/lowering.h"

/* One window, along one dimension of an image of `size`. */
typedef struct {
    Index start;
    Size taps, dilation, size, padding;
    StepId end; /* of an adaptive window whose length varies, else -1 */
} Axis;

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

static bool read_pool(Lowering *lowering, const Member *member, const Index *at, Window *window)
{
    const Tensor *image = member->arguments[0].tensor, *shape = member->results[0].tensor;
    int count = overload_spatial_rank(member->overload, image->rank);
    *window = (Window){image, image->rank - count, count};
    for (int i = 0, d = window->first; i < count; i++, d++) {
        Axis *axis = &window->axes[i];
        if (member->overload->row->rule == RULE_RESIZE) {
            *axis = adaptive_axis(lowering, at[d], image->sizes[d], shape->sizes[d]);
            continue;
        }
        *axis = (Axis){.taps = member_size(member, "kernel_size", i, size_of(1)),
                       member_size(member, "dilation", i, size_of(1)),
                       image->sizes[d],
                       member_size(member, "padding", i, size_of(0)),
                       -1};
        axis->start = index_add(&lowering->builder, index_minus((Index){0}, axis->padding), at[d],
                                member_size(member, "stride", i, axis->taps));
        if (!is_proper(axis->taps, axis->dilation, axis->padding))
            return false;
    }
    return !is_empty(image) && image->dtype != DTYPE_BOOL;
}

/* One tap of a window, as a sweep goes over them all. */
typedef struct {
    Fold fold;
    Index *at; /* in the image */
    StepId counts;
} Tap;

static Tap begin_taps(Lowering *lowering, const Window *window, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    int rank = window->image->rank;
    /* The taps are further dimensions, after those of the result. */
    Size sizes[2 * SPATIAL_LIMIT + 2] = {0};
    Index *key = lower_indices(lowering, NULL, rank + window->count);
    memcpy(key, at, sizeof(Index) * (size_t)rank);
    for (int i = 0; i < window->count; i++)
        sizes[rank + i] = window->axes[i].taps;
    Tap tap = {fold_begin(lowering, sizes, rank + window->count, UINT64_MAX << rank, key),
               lower_indices(lowering, at, rank),
               step_constant(builder, datum_bool(true), DTYPE_BOOL)};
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

static StepId fold_taps(Lowering *lowering, const Tap *tap, FormulaOp op, StepId element)
{
    StepBuilder *builder = &lowering->builder;
    Dtype dtype = step_at(builder, element)->dtype;
    StepId identity = step_constant(builder, fold_identity(op, dtype), dtype);
    return fold_end(lowering, &tap->fold, op, step_select(builder, tap->counts, element, identity));
}

StepId lower_max_pool(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    Window window;
    if (!read_pool(lowering, member, at, &window))
        return lower_refuse(lowering, member, "has no proper window");
    Tap tap = begin_taps(lowering, &window, at);
    StepId largest =
        fold_taps(lowering, &tap, FORMULA_MAX, lower_working(lowering, window.image, tap.at));
    if (lowering->maker->result == 0)
        return largest;
    /* PyTorch gives the first of equals but the last NaN, so the places of NaNs are complemented.
     */
    tap = begin_taps(lowering, &window, at);
    StepId element = lower_working(lowering, window.image, tap.at);
    StepId place =
        index_step(builder, lower_flatten(lowering, tap.at + window.first,
                                          window.image->sizes + window.first, window.count));
    StepId rank = step_select(builder, step_apply(builder, FORMULA_EQ, element, largest), place,
                              step_constant(builder, datum_int(INT64_MAX), DTYPE_LONG));
    rank = step_select(builder, step_apply(builder, FORMULA_NE, element, element),
                       step_apply(builder, FORMULA_NOT, place, 0), rank);
    StepId first = fold_taps(lowering, &tap, FORMULA_MIN, rank);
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

StepId lower_average_pool(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    Window window;
    if (!read_pool(lowering, member, at, &window))
        return lower_refuse(lowering, member, "has no proper window");
    Tap tap = begin_taps(lowering, &window, at);
    StepId sum =
        fold_taps(lowering, &tap, FORMULA_ADD, lower_working(lowering, window.image, tap.at));
    int64_t divisor = member_int(member, "divisor_override", 0);
    StepId count = lower_size(lowering, size_of(divisor ? divisor : 1), DTYPE_LONG);
    for (int i = 0; !divisor && i < window.count; i++)
        count = step_apply(builder, FORMULA_MUL, count,
                           window_length(lowering, &window.axes[i],
                                         member_int(member, "count_include_pad", true)));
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
        Size room = size_sub(size_add(image->sizes[channel + 1 + i], size_add(padding, padding)),
                             size_mul(dilation, size_sub(rows[1 + i], size_of(1))));
        windows[i] = size_ceil_div(room, member_size(member, "stride", i, size_of(1)));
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
    Size groups = member_size(member, "groups", 0, size_of(1)), sizes[2 * SPATIAL_LIMIT + 3] = {0};
    Index *key = lower_indices(lowering, NULL, rank + 1 + count), group, within;
    memcpy(key, at, sizeof(Index) * (size_t)rank);
    sizes[rank] = size_floor_div(image->sizes[channel], groups);
    memcpy(sizes + rank + 1, weight->sizes + 2, sizeof(Size) * (size_t)count);
    lower_divide(lowering, at[channel], size_floor_div(shape->sizes[channel], groups), &group,
                 &within);

    Tap tap = {fold_begin(lowering, sizes, rank + 1 + count, UINT64_MAX << rank, key),
               lower_indices(lowering, at, rank),
               step_constant(builder, datum_bool(true), DTYPE_BOOL)};
    Index *in_weight = lower_indices(lowering, tap.fold.at + rank - 1, weight->rank);
    tap.at[channel] = index_add(builder, tap.fold.at[rank], group, sizes[rank]);
    bool is_transposed = member_int(member, "transposed", false);
    in_weight[0] = is_transposed ? tap.at[channel] : at[channel];
    in_weight[1] = is_transposed ? within : tap.fold.at[rank];
    for (int i = 0, d = channel + 1; i < count; i++, d++)
        tap.at[d] = convolved_place(lowering, member, i, at[d], in_weight[2 + i], image->sizes[d],
                                    &tap.counts);
    StepId term = step_apply(builder, FORMULA_MUL, lower_working(lowering, image, tap.at),
                             lower_working(lowering, weight, in_weight));
    StepId sum = fold_taps(lowering, &tap, FORMULA_ADD, term);
    return bias ? step_apply(builder, FORMULA_ADD, sum, lower_working(lowering, bias, at + channel))
                : sum;
}
