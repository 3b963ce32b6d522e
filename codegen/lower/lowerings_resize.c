/* Upsampling, and the shuffles that trade channels for pixels. */
#include "codegen/loops/resize.h"
#include "codegen/lower/lowering.h"

/* The old pixels that have a share in a new one, along one dimension. A lone one has no weight. */
typedef struct {
    int count;
    Index places[4];
    StepId weights[4];
} Taps;

static StepId scale_step(Lowering *lowering, const Resize *resize)
{
    StepBuilder *builder = &lowering->builder;
    StepId new_span = lower_size(lowering, resize->new_span, DTYPE_DOUBLE);
    return step_apply(builder, FORMULA_DIV, lower_size(lowering, resize->old_span, DTYPE_DOUBLE),
                      step_with(builder, FORMULA_MUL, new_span, resize->factor));
}

static Index clamped(Lowering *lowering, StepId real, Size size)
{
    StepBuilder *builder = &lowering->builder;
    StepId place = step_with(builder, FORMULA_MAX, step_cast(builder, real, DTYPE_LONG), 0);
    StepId last = lower_size(lowering, size_sub(size, size_of(1)), DTYPE_LONG);
    return index_of_step(builder, step_apply(builder, FORMULA_MIN, place, last), size);
}

/* PyTorch finds it in Floats, whose rounding decides ties. A power of two leaves none, and then a
 * division keeps the index linear. */
static Index nearest_place(Lowering *lowering, const Resize *resize, Index at)
{
    StepBuilder *builder = &lowering->builder;
    int64_t times = size_divides(resize->from, resize->to)
                        ? size_fix(size_floor_div(resize->to, resize->from))
                        : 0;
    if (times && (times & (times - 1)) == 0 &&
        (resize->method == RESIZE_LINEAR || resize->factor == (double)times ||
         (resize->factor == 1 &&
          size_eq(size_mul(resize->old_span, size_of(times)), resize->new_span)))) {
        Index place, copy;
        lower_divide(lowering, at, size_of(times), &place, &copy);
        return place;
    }
    StepId pixel = step_cast(builder, index_step(builder, at), DTYPE_FLOAT);
    if (resize->method == RESIZE_NEAREST_EXACT)
        pixel = step_with(builder, FORMULA_ADD, pixel, 0.5);
    StepId scale = step_cast(builder, scale_step(lowering, resize), DTYPE_FLOAT);
    return clamped(lowering, step_apply(builder, FORMULA_MUL, scale, pixel), resize->from);
}

/* Of a pixel at a distance of at most 1, or else, if `is_far`, of 1 to 2. */
static StepId filter(StepBuilder *builder, const Resize *resize, StepId distance, bool is_far)
{
    const double a = RESIZE_CUBIC_SLOPE;
    const double cubics[][4] = {{a + 2, -(a + 3), 0, 1}, {a, -5 * a, 8 * a, -4 * a}};
    if (resize->method == RESIZE_LINEAR)
        return step_apply(builder, FORMULA_SUB, step_like(builder, distance, 1), distance);
    StepId weight = step_like(builder, distance, cubics[is_far][0]);
    for (int i = 1; i < 4; i++)
        weight = step_with(builder, FORMULA_ADD, step_apply(builder, FORMULA_MUL, weight, distance),
                           cubics[is_far][i]);
    return weight;
}

static Taps find_taps(Lowering *lowering, const Resize *resize, Index at)
{
    StepBuilder *builder = &lowering->builder;
    int radius = resize_radius(resize);
    if (radius == 0)
        return (Taps){1, {nearest_place(lowering, resize, at)}};
    double half = resize->aligns_corners ? 0 : 0.5;
    StepId pixel = step_cast(builder, index_step(builder, at), DTYPE_DOUBLE);
    StepId centre = step_apply(builder, FORMULA_MUL, scale_step(lowering, resize),
                               step_with(builder, FORMULA_ADD, pixel, half));
    StepId source = step_with(builder, FORMULA_SUB, centre, half);
    StepId before = step_apply(builder, FORMULA_FLOOR, source, 0);
    Taps taps = {0};
    for (int i = 1 - radius; i <= radius; i++) {
        StepId place = step_with(builder, FORMULA_ADD, before, i);
        StepId distance =
            step_apply(builder, FORMULA_ABS, step_apply(builder, FORMULA_SUB, place, source), 0);
        taps.places[taps.count] = clamped(lowering, place, resize->from);
        taps.weights[taps.count++] = filter(builder, resize, distance, i < 0 || i > 1);
    }
    return taps;
}

/* `at` is a place in the result up to `dim`, and in the image after it. */
static StepId resample(Lowering *lowering, const Member *member, const Index *at, int dim)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *image = member->arguments[0].tensor;
    if (dim < image->rank - overload_spatial_rank(member->overload, image->rank))
        return lower_working(lowering, image, at);
    Resize resize;
    if (!resize_read(member, dim, &resize) || resize.antialiases ||
        (resize.method >= RESIZE_LINEAR && !dtype_is_floating(image->dtype)))
        return lower_refuse(lowering, member, "has no loop form in this mode");
    Taps taps = find_taps(lowering, &resize, at[dim]);
    StepId sum = 0;
    for (int i = 0; i < taps.count; i++) {
        Index *own = lower_indices(lowering, at, image->rank);
        own[dim] = taps.places[i];
        StepId term = resample(lowering, member, own, dim - 1);
        if (taps.count > 1)
            term = step_apply(builder, FORMULA_MUL, term,
                              step_cast(builder, taps.weights[i], step_at(builder, term)->dtype));
        sum = i ? step_apply(builder, FORMULA_ADD, sum, term) : term;
    }
    return sum;
}

StepId lower_upsample(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *image = member->arguments[0].tensor;
    return !is_empty(image) ? resample(lowering, member, at, image->rank - 1)
                            : lower_refuse(lowering, member, "has an empty input");
}

StepId lower_pixel_shuffle(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *self = member->arguments[0].tensor;
    Size factor = member->arguments[1].integer;
    Index *own = lower_indices(lowering, at, self->rank), within;
    int channel = self->rank - 3;
    for (int d = channel + 1; d < self->rank; d++) {
        lower_divide(lowering, at[d], factor, &own[d], &within);
        own[channel] = index_add(&lowering->builder, within, own[channel], factor);
    }
    return lower_element(lowering, self, own);
}

StepId lower_pixel_unshuffle(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *self = member->arguments[0].tensor;
    Size factor = member->arguments[1].integer;
    Index *own = lower_indices(lowering, at, self->rank), within;
    int channel = self->rank - 3;
    for (int d = self->rank - 1; d > channel; d--) {
        lower_divide(lowering, own[channel], factor, &own[channel], &within);
        own[d] = index_add(&lowering->builder, within, at[d], factor);
    }
    return lower_element(lowering, self, own);
}

StepId lower_channel_shuffle(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *self = member->arguments[0].tensor;
    Size groups = member->arguments[1].integer;
    if (self->rank < 3 || !size_exceeds(groups, 0) || !size_divides(groups, self->sizes[1]))
        return lower_refuse(lowering, member, "needs channels, in groups of equal size");
    Index *own = lower_indices(lowering, at, self->rank), within, group;
    lower_divide(lowering, at[1], groups, &within, &group);
    own[1] = index_add(&lowering->builder, within, group, size_floor_div(self->sizes[1], groups));
    return lower_element(lowering, self, own);
}
