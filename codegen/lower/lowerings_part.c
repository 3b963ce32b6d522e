/* Operators that give self with the elements of one of its views replaced. */
#include "codegen/lower/lowering.h"

/* The places along one dimension that a slice or a select takes. */
typedef struct {
    int dim;
    Size first, count, step;
    bool drops_dim;
} Run;

static Size slice_bound(const Member *member, const char *name, Size otherwise, Size size)
{
    Size bound = member_size(member, name, 0, otherwise);
    if (size_lt(bound, size_of(0)))
        bound = size_add(bound, size);
    return size_lt(bound, size_of(0)) ? size_of(0) : size_lt(bound, size) ? bound : size;
}

static bool read_run(const Member *member, Run *run)
{
    const Tensor *self = member->arguments[0].tensor, *source = member->arguments[1].tensor;
    Datum index = member_argument(member, "index");
    *run = (Run){member_dim(member, "dim", self->rank), .count = size_of(1),
                 member_size(member, "step", 0, size_of(1)), index.kind};
    if (run->dim < 0 || run->dim >= self->rank || !size_exceeds(run->step, 0) ||
        source->rank != self->rank - run->drops_dim)
        return false;
    Size size = self->sizes[run->dim];
    run->first = slice_bound(member, run->drops_dim ? "index" : "start", size_of(0), size);
    if (!run->drops_dim) {
        Size length = size_sub(slice_bound(member, "end", size, size), run->first);
        run->count = size_exceeds(length, 0) ? size_ceil_div(length, run->step) : size_of(0);
        run->step = size_exceeds(run->count, 1) ? run->step : size_of(1);
    }
    bool fits = !run->drops_dim || (size_lt(index.integer, size) &&
                                    size_le(size_sub(size_of(0), size), index.integer));
    for (int d = 0, own = 0; fits && d < self->rank; d++) {
        if (d != run->dim || !run->drops_dim)
            fits = size_eq(source->sizes[own++], d == run->dim ? run->count : self->sizes[d]);
    }
    return fits;
}

/* Usually the nest is cut at both ends of the part, and nothing is left to choose. */
StepId lower_part(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *self = member->arguments[0].tensor, *source = member->arguments[1].tensor;
    Run run;
    if (!read_run(member, &run))
        return lower_refuse(lowering, member, "has a source that does not fit the part");
    if (is_empty(source))
        return lower_element(lowering, self, at);
    Size reach = size_add(size_mul(size_sub(run.count, size_of(1)), run.step), size_of(1));
    Index along = index_minus(at[run.dim], run.first), between;
    StepId is_inside = lower_is_within(lowering, along, reach);
    if (step_is_number(builder, is_inside, 0))
        return lower_element(lowering, self, at);
    Index *own = lower_indices(lowering, at, self->rank);
    lower_divide(lowering, index_clamp(builder, along, reach), run.step, &own[run.dim], &between);
    is_inside = step_apply(builder, FORMULA_AND, is_inside,
                           step_with(builder, FORMULA_EQ, index_step(builder, between), 0));
    if (run.drops_dim)
        memmove(own + run.dim, own + run.dim + 1, sizeof(Index) * (size_t)(source->rank - run.dim));
    StepId replaced = step_cast(builder, lower_element(lowering, source, own), self->dtype);
    return step_is_number(builder, is_inside, 1)
               ? replaced
               : step_select(builder, is_inside, replaced, lower_element(lowering, self, at));
}

void lower_part_of_copy(Lowering *lowering, const Member *member)
{
    const Tensor *result = member->results[0].tensor, *source = member->arguments[1].tensor;
    Run run;
    if (!read_run(member, &run)) {
        lower_refuse(lowering, member, "has a source that does not fit the part");
        return;
    }
    Tensor *part = tensor_new_view(member->arena, result, source->rank);
    part->offset = size_add(part->offset, size_mul(run.first, result->strides[run.dim]));
    for (int d = 0; d < part->rank; d++) {
        Size stride = result->strides[d + (run.drops_dim && d >= run.dim)];
        part->sizes[d] = source->sizes[d];
        part->strides[d] = d == run.dim ? size_mul(stride, run.step) : stride;
    }
    lower_fill(lowering, result, member->arguments[0]);
    lower_fill(lowering, part, member->arguments[1]);
}
