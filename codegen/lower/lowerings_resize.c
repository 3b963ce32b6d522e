/* Upsampling and its gradient, and the shuffles that trade channels for pixels. */
#include <math.h>

#include "codegen/loops/resize.h"
#include "codegen/lower/window.h"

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

/* How many copies of each old pixel a resize of radius 0 makes, if that is a power of two; else 0.
 * PyTorch finds the old pixel in Floats, whose rounding decides ties, and only those leave none. */
static int64_t count_copies(const Resize *resize)
{
    int64_t times = size_divides(resize->from, resize->to)
                        ? size_fix(size_floor_div(resize->to, resize->from))
                        : 0;
    bool is_even = times && (times & (times - 1)) == 0 &&
                   (resize->method == RESIZE_LINEAR || resize->factor == (double)times ||
                    (resize->factor == 1 &&
                     size_eq(size_mul(resize->old_span, size_of(times)), resize->new_span)));
    return is_even ? times : 0;
}

static Index nearest_place(Lowering *lowering, const Resize *resize, Index at)
{
    StepBuilder *builder = &lowering->builder;
    int64_t times = count_copies(resize);
    if (times) { /* a division keeps the index linear */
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
    const double a = resize->antialiases ? -0.5 : RESIZE_CUBIC_SLOPE;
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
    if (!resize_read(member, dim, &resize) ||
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

/* One dimension of a resize that antialiases. */
typedef struct {
    Resize resize;
    const Tensor *places, *weights; /* by new pixel and tap */
    const Tensor *image, *result;
    int dim;
} Filtering;

/* The filter widens as the image shrinks, and is cut off at the edges. */
static StepId weigh_tap(Lowering *lowering, const Resize *resize, const Index *at, Index *place)
{
    StepBuilder *builder = &lowering->builder;
    int radius = resize_radius(resize);
    StepId scale = scale_step(lowering, resize), width = step_with(builder, FORMULA_MAX, scale, 1);
    StepId pixel = step_cast(builder, index_step(builder, at[0]), DTYPE_DOUBLE);
    StepId centre = step_with(
        builder, FORMULA_SUB,
        step_apply(builder, FORMULA_MUL, scale, step_with(builder, FORMULA_ADD, pixel, 0.5)), 0.5);
    StepId edge =
        step_apply(builder, FORMULA_SUB, centre, step_with(builder, FORMULA_MUL, width, radius));
    Index own = index_add(builder,
                          clamped(lowering, step_with(builder, FORMULA_ADD, edge, 1), resize->from),
                          at[1], size_of(1));
    StepId tap = step_cast(builder, index_step(builder, own), DTYPE_DOUBLE);
    StepId distance = step_apply(
        builder, FORMULA_DIV,
        step_apply(builder, FORMULA_ABS, step_apply(builder, FORMULA_SUB, tap, centre), 0), width);
    StepId counts = step_apply(
        builder, FORMULA_AND, step_with(builder, FORMULA_LT, distance, radius),
        step_apply(builder, FORMULA_LT, tap, lower_size(lowering, resize->from, DTYPE_DOUBLE)));
    StepId weight = step_select(builder, step_with(builder, FORMULA_GT, distance, 1),
                                filter(builder, resize, distance, true),
                                filter(builder, resize, distance, false));
    *place = index_clamp(builder, own, resize->from);
    return step_select(builder, counts, weight, step_like(builder, weight, 0));
}

static void tabulate_tap(Lowering *lowering, const void *state, const Index *at)
{
    const Filtering *filtering = state;
    StepBuilder *builder = &lowering->builder;
    Index place;
    Fold fold = fold_begin(lowering, filtering->weights->sizes, 2, 2, at);
    StepId total = fold_end(lowering, &fold, FORMULA_ADD,
                            weigh_tap(lowering, &filtering->resize, fold.at, &place));
    StepId share = step_apply(builder, FORMULA_DIV,
                              weigh_tap(lowering, &filtering->resize, at, &place), total);
    lower_store(lowering, filtering->weights, at,
                step_select(builder, step_with(builder, FORMULA_EQ, total, 0), total, share));
    lower_store(lowering, filtering->places, at, index_step(builder, place));
}

static void filter_pixel(Lowering *lowering, const void *state, const Index *at)
{
    const Filtering *filtering = state;
    StepBuilder *builder = &lowering->builder;
    Tap tap = taps_begin(lowering, at, filtering->image->rank, filtering->weights->sizes + 1, 1);
    Index entry[] = {at[filtering->dim], tap.fold.at[filtering->image->rank]};
    StepId weight = lower_element(lowering, filtering->weights, entry);
    tap.at[filtering->dim] = index_of_step(
        builder, lower_element(lowering, filtering->places, entry), filtering->resize.from);
    tap.counts = step_with(builder, FORMULA_NE, weight, 0);
    StepId term =
        step_apply(builder, FORMULA_MUL, lower_working(lowering, filtering->image, tap.at), weight);
    lower_store(lowering, filtering->result, at, taps_fold(lowering, &tap, FORMULA_ADD, term));
}

void lower_antialiased(Lowering *lowering, const Member *member)
{
    const Tensor *image = member->arguments[0].tensor, *result = member->results[0].tensor;
    Dtype working = element_working_dtype(image->dtype);
    for (int dim = 2; dim < 4; dim++) {
        Filtering filtering = {.image = image, result, dim};
        Resize *resize = &filtering.resize;
        if (image->rank != 4 || is_empty(image) || !dtype_is_floating(working) ||
            !resize_read(member, dim, resize) || resize->method < RESIZE_LINEAR) {
            lower_refuse(lowering, member, "has no loop form in this mode");
            return;
        }
        int64_t span = 2 * resize_radius(resize);
        if (!span)
            continue;
        Size reach =
            size_scale(resize->old_span, size_of((int64_t)ceil((double)span / resize->factor)));
        Size table[] = {resize->to,
                        size_max(size_ceil_div(reach, resize->new_span), size_of(span))};
        Size between[] = {image->sizes[0], image->sizes[1], result->sizes[2], image->sizes[3]};
        filtering.places = lower_temporary(lowering, DTYPE_LONG, table, 2);
        filtering.weights = lower_temporary(lowering, working, table, 2);
        image = filtering.result =
            dim == 2 ? lower_temporary(lowering, working, between, 4) : result;
        lower_walk(lowering, (ElementWalk){filtering.weights, tabulate_tap, &filtering});
        lower_walk(lowering, (ElementWalk){filtering.result, filter_pixel, &filtering});
    }
    if (image != result)
        lower_fill(lowering, result, datum_tensor((Tensor *)image));
}

StepId lower_upsample(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *image = member->arguments[0].tensor;
    return !is_empty(image) ? resample(lowering, member, at, image->rank - 1)
                            : lower_refuse(lowering, member, "has an empty input");
}

/* The new pixels in which an old one may have a share, along one dimension. */
typedef struct {
    Index first;
    Size count;
    bool are_copies; /* each of them is that pixel, and nothing else */
} Heirs;

/* Whether the last new pixel lies in the old image. Only a factor that is given can prevent that.
 */
static bool stays_inside(const Resize *resize)
{
    if (resize->factor == 1 && !size_is(resize->old_span, 1))
        return true;
    if (resize->factor == floor(resize->factor))
        return size_le(resize->to, size_scale(resize->from, size_of((int64_t)resize->factor)));
    return (double)size_fix(resize->to) <= (double)size_fix(resize->from) * resize->factor;
}

static Heirs find_heirs(Lowering *lowering, const Resize *resize, Index at)
{
    StepBuilder *builder = &lowering->builder;
    int radius = resize_radius(resize);
    Size copies = size_of(radius ? 0 : count_copies(resize));
    if (!size_is(copies, 0))
        return (Heirs){index_add(builder, index_fixed(size_of(0)), at, copies), copies, true};
    if (!size_exceeds(resize->from, 1) || !size_exceeds(resize->to, 1) || !stays_inside(resize))
        return (Heirs){.count = resize->to};
    radius = MAX(radius, 1); /* which leaves a margin for ties */
    double half = resize->aligns_corners ? 0 : 0.5;
    StepId edge =
        step_with(builder, FORMULA_ADD, step_cast(builder, index_step(builder, at), DTYPE_DOUBLE),
                  half - radius);
    StepId before = step_with(builder, FORMULA_SUB,
                              step_apply(builder, FORMULA_DIV, edge, scale_step(lowering, resize)),
                              resize->method == RESIZE_NEAREST ? 0 : half);
    Size reach = size_scale(resize->new_span, size_of((int64_t)ceil(2 * radius * resize->factor)));
    return (Heirs){clamped(lowering, step_with(builder, FORMULA_ADD, before, 1), resize->to),
                   size_ceil_div(reach, resize->old_span)};
}

/* The share that the old pixel has in the new one, as a Double. */
static StepId share_in(Lowering *lowering, const Resize *resize, Index old, Index new)
{
    StepBuilder *builder = &lowering->builder;
    Taps taps = find_taps(lowering, resize, new);
    StepId none = lower_size(lowering, size_of(0), DTYPE_DOUBLE), share = none;
    for (int i = 0; i < taps.count; i++) {
        StepId is_it = step_apply(builder, FORMULA_EQ, index_step(builder, taps.places[i]),
                                  index_step(builder, old));
        StepId weight = taps.count > 1 ? taps.weights[i] : step_like(builder, none, 1);
        share = step_apply(builder, FORMULA_ADD, share, step_select(builder, is_it, weight, none));
    }
    return share;
}

StepId lower_upsample_gradient(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *gradient = member->arguments[0].tensor;
    int count = member->overload->row->rank, first = gradient->rank - count;
    if (is_empty(gradient) || !dtype_is_floating(gradient->dtype))
        return lower_refuse(lowering, member, "needs some reals");
    Resize resizes[SPATIAL_LIMIT];
    Heirs heirs[SPATIAL_LIMIT];
    Size counts[SPATIAL_LIMIT];
    for (int i = 0; i < count; i++) {
        resize_read(member, first + i, &resizes[i]);
        heirs[i] = find_heirs(lowering, &resizes[i], at[first + i]);
        counts[i] = heirs[i].count;
    }
    Tap tap = taps_begin(lowering, at, gradient->rank, counts, count);
    StepId weight = lower_size(lowering, size_of(1), element_working_dtype(gradient->dtype));
    for (int i = 0, d = first; i < count; i++, d++) {
        tap_move(lowering, &tap, d,
                 index_add(builder, heirs[i].first, tap.fold.at[gradient->rank + i], size_of(1)),
                 resizes[i].to);
        if (heirs[i].are_copies)
            continue;
        StepId share = share_in(lowering, &resizes[i], at[d], tap.at[d]);
        tap.counts =
            step_apply(builder, FORMULA_AND, tap.counts, step_with(builder, FORMULA_NE, share, 0));
        weight = step_apply(builder, FORMULA_MUL, weight,
                            step_cast(builder, share, step_at(builder, weight)->dtype));
    }
    return taps_fold(
        lowering, &tap, FORMULA_ADD,
        step_apply(builder, FORMULA_MUL, lower_working(lowering, gradient, tap.at), weight));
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
