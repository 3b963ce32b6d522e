/* Operators that take each element from a place that its own place decides. */
#include "codegen/lower/lowering.h"

static const Tensor *self_of(const Member *member)
{
    return member->arguments[0].tensor;
}

StepId lower_reshape(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *self = self_of(member), *shape = maker_tensor(lowering->maker);
    Index flat = lower_flatten(lowering, at, shape->sizes, shape->rank);
    return lower_element(lowering, self, lower_unflatten(lowering, flat, self->sizes, self->rank));
}

StepId lower_arange(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    int start = overload_find(member->overload, "start"),
        step = overload_find(member->overload, "step");
    Dtype dtype = DTYPE_LONG;
    for (int i = 0; i <= MAX(start, step); i++) {
        if (member->arguments[i].kind == DATUM_TENSOR)
            return lower_refuse(lowering, member, "is given a tensor");
        dtype = member->arguments[i].kind == DATUM_FLOAT ? DTYPE_DOUBLE : dtype;
    }
    StepId value = step_cast(builder, index_step(builder, at[0]), dtype);
    if (step >= 0)
        value =
            step_apply(builder, FORMULA_MUL, value, lower_number(lowering, member, step, dtype));
    return start < 0 ? value
                     : step_apply(builder, FORMULA_ADD, value,
                                  lower_number(lowering, member, start, dtype));
}

/* Usually the nest is cut at each seam, and then only one piece is left to choose from. */
static StepId join(Lowering *lowering, const DatumList *pieces, const Tensor *whole, int dim,
                   const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    Bounds bounds = index_bounds(at[dim]);
    Size start = size_of(0);
    StepId joined = -1, is_earlier = 0;
    for (int i = 0;
         i < pieces->count && size_le(start, bounds.high) && !lower_is_abandoned(lowering); i++) {
        const Tensor *piece = pieces->items[i].tensor;
        if (is_empty(piece))
            continue;
        bool is_stacked = piece->rank < whole->rank;
        Size length = is_stacked ? size_of(1) : piece->sizes[dim], end = size_add(start, length);
        if (size_lt(bounds.low, end)) {
            StepId is_no_later = lower_is_below(lowering, at[dim], end);
            Index *own = lower_indices(lowering, at, whole->rank);
            own[dim] = index_clamp(builder, index_minus(at[dim], start), length);
            if (is_stacked)
                memmove(own + dim, own + dim + 1, sizeof(Index) * (size_t)(piece->rank - dim));
            StepId element = step_cast(builder, lower_element(lowering, piece, own), whole->dtype);
            joined = joined < 0 ? element : step_select(builder, is_earlier, joined, element);
            is_earlier = is_no_later;
        }
        start = end;
    }
    return joined < 0 ? lower_size(lowering, size_of(0), whole->dtype) : joined;
}

StepId lower_cat(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *whole = maker_tensor(lowering->maker);
    return join(lowering, member->arguments[0].list, whole, member_dim(member, "dim", whole->rank),
                at);
}

StepId lower_repeat(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *self = self_of(member);
    Index *own = lower_indices(lowering, at + maker_tensor(lowering->maker)->rank - self->rank,
                               self->rank),
          round;
    for (int d = 0; d < self->rank; d++)
        lower_divide(lowering, own[d], self->sizes[d], &round, &own[d]);
    return lower_element(lowering, self, own);
}

StepId lower_repeat_interleave(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *self = self_of(member);
    bool is_flat = member_argument(member, "dim").kind != DATUM_INT || self->rank == 0;
    int dim = is_flat ? 0 : member_dim(member, "dim", self->rank);
    Index *own = lower_indices(lowering, at, maker_tensor(lowering->maker)->rank), copy;
    lower_divide(lowering, own[dim], member_size(member, "repeats", 0, size_of(1)), &own[dim],
                 &copy);
    return lower_element(
        lowering, self, is_flat ? lower_unflatten(lowering, own[0], self->sizes, self->rank) : own);
}

/* limit - index */
static Index mirrored(Lowering *lowering, Index index, Size limit)
{
    return index_add(&lowering->builder, index_fixed(limit), index, size_of(-1));
}

StepId lower_flip(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *self = self_of(member);
    uint64_t dims = dims_named(member_argument(member, "dims"), self->rank);
    Index *own = lower_indices(lowering, at, self->rank);
    for (int d = 0; d < self->rank; d++) {
        if (dims >> d & 1)
            own[d] = mirrored(lowering, at[d], size_sub(self->sizes[d], size_of(1)));
    }
    return lower_element(lowering, self, own);
}

/* `below` where the index is less than `bound`, else `above`. The one chosen is less than `size`.
 */
static Index choose(Lowering *lowering, Index index, Size bound, Index below, Index above,
                    Size size)
{
    StepBuilder *builder = &lowering->builder;
    StepId is_below = lower_is_below(lowering, index, bound);
    if (step_at(builder, is_below)->kind == STEP_CONSTANT)
        return step_is_number(builder, is_below, 1) ? below : above;
    return index_of_step(
        builder,
        step_select(builder, is_below, index_step(builder, below), index_step(builder, above)),
        size);
}

static Index rolled(Lowering *lowering, Index index, Size shift, Size size)
{
    shift = size_mod(shift, size);
    Index moved = index_minus(index, shift);
    return choose(lowering, index, shift, index_plus(moved, size), moved, size);
}

StepId lower_roll(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *self = self_of(member);
    Datum dims = member_argument(member, "dims"), shifts = member_argument(member, "shifts");
    int count = datum_has_items(dims) ? dims.list->count : dims.kind == DATUM_INT;
    if ((datum_has_items(shifts) ? shifts.list->count : 1) != MAX(count, 1))
        return lower_refuse(lowering, member, "needs a shift for each dimension");
    Index *own = lower_indices(lowering, at, self->rank);
    if (count == 0) {
        Index flat = lower_flatten(lowering, at, self->sizes, self->rank);
        flat = rolled(lowering, flat, member_size(member, "shifts", 0, size_of(0)),
                      tensor_numel(self));
        own = lower_unflatten(lowering, flat, self->sizes, self->rank);
    }
    for (int i = 0; i < count; i++) {
        uint64_t bit =
            dims_named(datum_size(member_size(member, "dims", i, size_of(0))), self->rank);
        if (!bit)
            return lower_refuse(lowering, member, "names a dimension that its tensor lacks");
        int d = __builtin_ctzll(bit);
        own[d] =
            rolled(lowering, own[d], member_size(member, "shifts", i, size_of(0)), self->sizes[d]);
    }
    return lower_element(lowering, self, own);
}

StepId lower_triangle(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *self = self_of(member);
    if (self->rank < 2)
        return lower_refuse(lowering, member, "needs a matrix");
    StepId diagonal = index_step(
        builder, index_add(builder, at[self->rank - 1], at[self->rank - 2], size_of(-1)));
    StepId is_kept = step_apply(builder, member->overload->row->op, diagonal,
                                lower_number(lowering, member, 1, DTYPE_LONG));
    StepId element = lower_element(lowering, self, at);
    return step_select(builder, is_kept, element, step_like(builder, element, 0));
}

StepId lower_diff(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *whole = maker_tensor(lowering->maker);
    if (member_int(member, "n", 1) != 1)
        return lower_refuse(lowering, member, "is of an order other than 1");
    Datum items[3];
    DatumList pieces = {items};
    static const char *const names[] = {"prepend", "self", "append"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        if (member_tensor(member, names[i]))
            items[pieces.count++] = member_argument(member, names[i]);
    }
    int dim = member_dim(member, "dim", whole->rank);
    Index *next = lower_indices(lowering, at, whole->rank);
    next[dim] = index_plus(at[dim], size_of(1));
    Dtype working = element_working_dtype(whole->dtype);
    StepId later = step_cast(builder, join(lowering, &pieces, whole, dim, next), working);
    StepId earlier = step_cast(builder, join(lowering, &pieces, whole, dim, at), working);
    return step_apply(builder, working == DTYPE_BOOL ? FORMULA_XOR : FORMULA_SUB, later, earlier);
}

/* Where an index that may lie up to `size` outside a dimension is taken from. */
static Index fold_inside(Lowering *lowering, Index index, Size size, bool reflects)
{
    Size last = size_sub(size, size_of(1)), twice = size_add(size, size);
    Index before = reflects ? mirrored(lowering, index, size_of(0)) : index_plus(index, size);
    index = choose(lowering, index, size_of(0), before, index, twice);
    Index after =
        reflects ? mirrored(lowering, index, size_add(last, last)) : index_minus(index, size);
    return choose(lowering, index, size, index, after, size);
}

StepId lower_pad(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *self = self_of(member);
    const char *mode = member_argument(member, "mode").text,
               *amounts = member->overload->parameters[1].name;
    bool reflects = strcmp(mode, "reflect") == 0, wraps = strcmp(mode, "circular") == 0;
    bool fills = strcmp(mode, "constant") == 0;
    if (!fills && (is_empty(self) || (!reflects && !wraps && strcmp(mode, "replicate") != 0)))
        return lower_refuse(lowering, member, "cannot pad in this way");
    Index *own = lower_indices(lowering, at, self->rank);
    StepId is_inside = step_constant(builder, datum_bool(true), DTYPE_BOOL);
    for (int i = 0, d = self->rank - 1; i < member->arguments[1].list->count; i += 2, d--) {
        Size before = member_size(member, amounts, i, size_of(0)),
             after = member_size(member, amounts, i + 1, size_of(0));
        if ((reflects || wraps) &&
            (size_lt(size_sub(self->sizes[d], size_of(reflects)), size_max(before, after)) ||
             (wraps && size_lt(size_min(before, after), size_of(0)))))
            return lower_refuse(lowering, member, "pads by more than there is");
        Index place = index_minus(at[d], before);
        StepId is_within = lower_is_within(lowering, place, self->sizes[d]);
        is_inside = step_is_number(builder, is_within, 0)
                        ? is_within
                        : step_apply(builder, FORMULA_AND, is_inside, is_within);
        own[d] = reflects || wraps ? fold_inside(lowering, place, self->sizes[d], reflects)
                                   : index_clamp(builder, place, self->sizes[d]);
    }
    StepId element = lower_element(lowering, self, own);
    int value = overload_find(member->overload, "value");
    if (!fills)
        return element;
    return step_select(builder, is_inside, element,
                       datum_is_number(member->arguments[value])
                           ? lower_number(lowering, member, value, self->dtype)
                           : step_like(builder, element, 0));
}
