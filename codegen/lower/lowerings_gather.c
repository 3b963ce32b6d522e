/* Operators that take each element from a place that a tensor of indices gives. */
#include "codegen/lower/lowering.h"

Checked lower_checked(Lowering *lowering, StepId given, Size size, bool counts_from_end)
{
    StepBuilder *builder = &lowering->builder;
    if (size_is(size, 0))
        lower_refuse(lowering, lowering->maker->member, "has an index into an empty dimension");
    StepId place = step_cast(builder, given, DTYPE_LONG),
           limit = lower_size(lowering, size, DTYPE_LONG);
    if (counts_from_end)
        place = step_select(builder, step_with(builder, FORMULA_LT, place, 0),
                            step_apply(builder, FORMULA_ADD, place, limit), place);
    StepId fits = step_apply(builder, FORMULA_AND, step_with(builder, FORMULA_GE, place, 0),
                             step_apply(builder, FORMULA_LT, place, limit));
    lower_require(lowering, fits, "an index is out of range");
    place = step_select(builder, fits, place, step_like(builder, place, 0));
    return (Checked){index_of_step(builder, place, size), fits};
}

StepId lower_embedding(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *weight = member->arguments[0].tensor, *indices = member->arguments[1].tensor;
    if (!holds_indices(indices))
        return lower_refuse(lowering, member, "needs integer indices");
    Index row =
        lower_checked(lowering, lower_element(lowering, indices, at), weight->sizes[0], false)
            .place;
    return lower_element(lowering, weight, (Index[]){row, at[indices->rank]});
}

static StepId pick_along(Lowering *lowering, const Member *member, const Index *at,
                         const Index *index_at)
{
    const Tensor *self = member->arguments[0].tensor, *indices = member_tensor(member, "index");
    int dim = member_dim(member, "dim", self->rank);
    if (!holds_indices(indices))
        return lower_refuse(lowering, member, "needs integer indices");
    Index *own = lower_indices(lowering, at, MIN(self->rank, member->results[0].tensor->rank));
    own[dim] = lower_checked(lowering, lower_element(lowering, indices, index_at),
                             self->rank ? self->sizes[dim] : size_of(1), false)
                   .place;
    return lower_element(lowering, self, own);
}

StepId lower_index_select(Lowering *lowering, const Member *member, const Index *at)
{
    int rank = maker_tensor(lowering->maker)->rank;
    if (member_tensor(member, "index")->rank > 1)
        return lower_refuse(lowering, member, "needs a vector of indices");
    return pick_along(lowering, member, at, at + member_dim(member, "dim", rank));
}

StepId lower_gather(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *self = member->arguments[0].tensor, *shape = maker_tensor(lowering->maker);
    bool fits = MAX(self->rank, 1) == MAX(shape->rank, 1);
    for (int d = 0; fits && d < MIN(self->rank, shape->rank); d++)
        fits =
            d == member_dim(member, "dim", self->rank) || size_le(shape->sizes[d], self->sizes[d]);
    return fits ? pick_along(lowering, member, at, at)
                : lower_refuse(lowering, member, "has indices that do not fit its tensor");
}

/* The indices are broadcast together. That shape stands where they do if they are neighbours, and
 * otherwise first. */
StepId lower_index(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *self = member->arguments[0].tensor;
    const DatumList *indices = member->arguments[1].list;
    uint64_t dims = 0;
    for (int d = 0; d < indices->count; d++) {
        if (indices->items[d].kind == DATUM_TENSOR && !holds_indices(indices->items[d].tensor))
            return lower_refuse(lowering, member, "is given a mask, so its size hangs on data");
        dims |= (uint64_t)(indices->items[d].kind == DATUM_TENSOR) << d;
    }
    int first = dims ? __builtin_ctzll(dims) : 0;
    int place = (dims >> first) & ((dims >> first) + 1) ? 0 : first;
    int shared = maker_tensor(lowering->maker)->rank - (self->rank - __builtin_popcountll(dims));
    Index *own = lower_indices(lowering, NULL, self->rank);
    for (int d = 0, plain = 0; d < self->rank; d++) {
        if (dims >> d & 1) {
            StepId given = lower_broadcast(lowering, indices->items[d].tensor, at + place, shared);
            own[d] = lower_checked(lowering, given, self->sizes[d], true).place;
        } else {
            own[d] = at[plain < place ? plain : plain + shared];
            plain++;
        }
    }
    return lower_element(lowering, self, own);
}

StepId lower_one_hot(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *self = member->arguments[0].tensor;
    if (self->dtype != DTYPE_LONG || member_int(member, "num_classes", -1) < 0)
        return lower_refuse(lowering, member, "needs Longs, and the number of classes");
    Index hot = lower_checked(lowering, lower_element(lowering, self, at),
                              maker_tensor(lowering->maker)->sizes[self->rank], false)
                    .place;
    return step_apply(builder, FORMULA_EQ, index_step(builder, hot),
                      index_step(builder, at[self->rank]));
}
