/* Softmax and the normalisations: each element is set against the rest of its row. */
#include <float.h>

#include "codegen/lower/lowering.h"

static StepId reciprocal(StepBuilder *builder, StepId x)
{
    return step_apply(builder, FORMULA_DIV, step_like(builder, x, 1), x);
}

static StepId converted(Lowering *lowering, const Member *member, const Index *at)
{
    Dtype dtype = member->results[0].tensor->dtype;
    StepId element = step_cast(&lowering->builder,
                               lower_element(lowering, member->arguments[0].tensor, at), dtype);
    return step_cast(&lowering->builder, element, element_working_dtype(dtype));
}

/* The bound changes nothing, but lets the CPU's formula leave out its care for overflow. */
static StepId exp_of_shifted(Lowering *lowering, StepId shifted)
{
    StepBuilder *builder = &lowering->builder;
    return step_apply(
        builder, FORMULA_EXP,
        lowering->options.is_for_gpu ? shifted : step_with(builder, FORMULA_MIN, shifted, 0), 0);
}

StepId lower_softmax(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *shape = maker_tensor(lowering->maker);
    if (!dtype_is_floating(shape->dtype))
        return lower_refuse(lowering, member, "needs reals");
    uint64_t dims = UINT64_C(1) << member_dim(member, "dim", shape->rank);
    Fold fold = fold_begin(lowering, shape->sizes, shape->rank, dims, at);
    StepId largest = fold_end(lowering, &fold, FORMULA_MAX, converted(lowering, member, fold.at));
    fold = fold_begin(lowering, shape->sizes, shape->rank, dims, at);
    StepId shifted =
        step_apply(builder, FORMULA_SUB, converted(lowering, member, fold.at), largest);
    StepId total = fold_end(lowering, &fold, FORMULA_ADD, exp_of_shifted(lowering, shifted));
    shifted = step_apply(builder, FORMULA_SUB, converted(lowering, member, at), largest);
    if (member->overload->row->lowering == LOWER_LOG_SOFTMAX)
        return step_apply(builder, FORMULA_SUB, shifted,
                          step_apply(builder, FORMULA_LOG, total, 0));
    return step_apply(builder, FORMULA_MUL, exp_of_shifted(lowering, shifted),
                      reciprocal(builder, total));
}

static StepId inverse_deviation(Lowering *lowering, const Member *member, StepId variance)
{
    StepBuilder *builder = &lowering->builder;
    double eps =
        member_real(member, "eps",
                    step_at(builder, variance)->dtype == DTYPE_DOUBLE ? DBL_EPSILON : FLT_EPSILON);
    return reciprocal(builder, step_apply(builder, FORMULA_SQRT,
                                          step_with(builder, FORMULA_ADD, variance, eps), 0));
}

/* A weight, bias or statistic, which must have the sizes of the result at `rank` places from
 * `first` on. If it is not given, the answer is -1. */
static StepId parameter(Lowering *lowering, const Member *member, const char *name, const Index *at,
                        int first, int rank)
{
    const Tensor *tensor = member_tensor(member, name), *shape = member->results[0].tensor;
    if (!tensor)
        return -1;
    bool fits = tensor->rank == rank;
    for (int d = 0; fits && d < rank; d++)
        fits = size_eq(tensor->sizes[d], shape->sizes[first + d]);
    StepId element = fits ? lower_element(lowering, tensor, at + first)
                          : lower_refuse(lowering, member, "has a weight of the wrong shape");
    return step_cast(&lowering->builder, element, element_working_dtype(shape->dtype));
}

static StepId normalized(Lowering *lowering, const Member *member, const Index *at, StepId mean,
                         StepId scale, int first, int rank)
{
    StepBuilder *builder = &lowering->builder;
    StepId x = converted(lowering, member, at);
    x = step_apply(builder, FORMULA_MUL,
                   step_is_number(builder, mean, 0) ? x : step_apply(builder, FORMULA_SUB, x, mean),
                   scale);
    StepId weight = parameter(lowering, member, "weight", at, first, rank);
    StepId bias = parameter(lowering, member, "bias", at, first, rank);
    x = weight < 0 ? x : step_apply(builder, FORMULA_MUL, x, weight);
    return bias < 0 ? x : step_apply(builder, FORMULA_ADD, x, bias);
}

StepId lower_layer_norm(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *self = member->arguments[0].tensor;
    Datum row = member_argument(member, "normalized_shape");
    int rank = datum_has_items(row) ? row.list->count : 1, first = self->rank - rank;
    Dtype real = element_working_dtype(self->dtype);
    if (!dtype_is_floating(real) || first < 0 || rank == 0)
        return lower_refuse(lowering, member, "needs rows of reals");
    uint64_t dims = UINT64_MAX << first;
    StepId mean = !member_int(member, "centres", true)
                      ? lower_size(lowering, size_of(0), real)
                      : fold_centre(lowering, self, dims, at, real);
    if (lowering->maker->result == 1)
        return mean;
    StepId scale =
        inverse_deviation(lowering, member, fold_spread(lowering, self, dims, at, mean, 0));
    return lowering->maker->result == 2
               ? scale
               : normalized(lowering, member, at, mean, scale, first, rank);
}

static Size count_groups(const Member *member)
{
    return member_size(member, "num_groups", 0, size_of(1));
}

static bool has_equal_groups(const Member *member)
{
    const Tensor *self = member->arguments[0].tensor;
    return dtype_is_floating(self->dtype) && self->rank >= 2 && self->rank < RANK_LIMIT &&
           size_exceeds(count_groups(member), 0) &&
           size_divides(count_groups(member), self->sizes[1]);
}

/* A view in which the channels are two dimensions, groups and members. */
static const Tensor *in_groups(const Member *member, const Tensor *tensor)
{
    Tensor *view = tensor_new_view(member->arena, tensor, tensor->rank + 1);
    for (int d = 0; d < view->rank; d++) {
        view->sizes[d] = tensor->sizes[d - (d > 1)];
        view->strides[d] = tensor->strides[d - (d > 1)];
    }
    view->sizes[1] = count_groups(member);
    view->sizes[2] = size_floor_div(tensor->sizes[1], view->sizes[1]);
    view->strides[1] = size_mul(view->sizes[2], tensor->strides[1]);
    return view;
}

bool lower_wants_statistics(const Lowering *lowering, const Maker *maker)
{
    if (maker->member->overload->row->lowering != LOWER_GROUP_NORM || lowering->options.is_for_gpu)
        return false;
    const Tensor *self = maker->member->arguments[0].tensor;
    return has_equal_groups(maker->member) && !is_empty(self) && self->rank > 2 &&
           size_is(self->strides[1], 1) && size_exceeds(self->sizes[1], 1);
}

typedef struct {
    const Maker *maker;
    const Tensor *means, *variances; /* of each channel of each image */
} Channels;

static void measure_channel(Lowering *lowering, const void *state, const Index *at)
{
    const Channels *channels = state;
    const Tensor *self = channels->maker->member->arguments[0].tensor;
    Index *own = lower_indices(lowering, NULL, self->rank);
    memcpy(own, at, 2 * sizeof *at);
    Moments moments = fold_moments(lowering, self, UINT64_MAX << 2, own, 0);
    lower_store(lowering, channels->means, at, moments.mean);
    lower_store(lowering, channels->variances, at, moments.variance);
}

/* A group's variance is the mean of its channels' variances plus the variance of their means. */
static void measure_group(Lowering *lowering, const void *state, const Index *at)
{
    const Channels *channels = state;
    const Maker *maker = channels->maker;
    const Member *member = maker->member;
    StepBuilder *builder = &lowering->builder;
    uint64_t members = 1 << 2;
    Moments moments = fold_moments(lowering, in_groups(member, channels->means), members, at, 0);
    StepId within =
        fold_mean(lowering, in_groups(member, channels->variances), members, at, DTYPE_DOUBLE);
    StepId variance = step_apply(builder, FORMULA_ADD, moments.variance, within);
    lower_store(lowering, in_groups(member, maker->means), at, moments.mean);
    lower_store(
        lowering, in_groups(member, maker->scales), at,
        inverse_deviation(lowering, member, step_cast(builder, variance, maker->scales->dtype)));
}

void lower_statistics(Lowering *lowering, Maker *maker)
{
    const Tensor *self = maker->member->arguments[0].tensor;
    Dtype real = element_working_dtype(self->dtype);
    lowering->maker = maker;
    Channels channels = {maker};
    channels.means = lower_temporary(lowering, DTYPE_DOUBLE, self->sizes, 2);
    channels.variances = lower_temporary(lowering, DTYPE_DOUBLE, self->sizes, 2);
    maker->means = lower_temporary(lowering, real, self->sizes, 2);
    maker->scales = lower_temporary(lowering, real, self->sizes, 2);
    lower_walk(lowering, (ElementWalk){channels.means, measure_channel, &channels});
    lower_walk(lowering,
               (ElementWalk){in_groups(maker->member, maker->means), measure_group, &channels});
}

StepId lower_group_norm(Lowering *lowering, const Member *member, const Index *at)
{
    const Maker *maker = lowering->maker;
    if (!has_equal_groups(member))
        return lower_refuse(lowering, member, "needs reals, in groups of equal size");
    if (maker->means) {
        StepId mean = lower_element(lowering, maker->means, at);
        return normalized(lowering, member, at, mean, lower_element(lowering, maker->scales, at), 1,
                          1);
    }
    const Tensor *view = in_groups(member, member->arguments[0].tensor);
    Index *own = lower_indices(lowering, NULL, view->rank);
    own[0] = at[0];
    lower_divide(lowering, at[1], view->sizes[2], &own[1], &own[2]);
    uint64_t dims = UINT64_MAX << 2;
    StepId mean = fold_centre(lowering, view, dims, own, element_working_dtype(view->dtype));
    StepId scale =
        inverse_deviation(lowering, member, fold_spread(lowering, view, dims, own, mean, 0));
    return normalized(lowering, member, at, mean, scale, 1, 1);
}

StepId lower_batch_norm(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *shape = maker_tensor(lowering->maker);
    if (member_int(member, "training", 0) || !member_tensor(member, "running_mean") ||
        !member_tensor(member, "running_var") || shape->rank < 2 ||
        !dtype_is_floating(shape->dtype))
        return lower_refuse(lowering, member, "has no running statistics to go by");
    StepId mean = parameter(lowering, member, "running_mean", at, 1, 1);
    StepId scale =
        inverse_deviation(lowering, member, parameter(lowering, member, "running_var", at, 1, 1));
    return normalized(lowering, member, at, mean, scale, 1, 1);
}
