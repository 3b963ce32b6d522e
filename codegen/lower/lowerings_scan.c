/* Scans: each element comes from all of those up to it, along one dimension. */
#include <math.h>

#include "codegen/lower/lowering.h"

/* The nest's own loop must run along the whole dimension, in order. NO_LOOP if there is only one
 * element along it, or else if the nest is given up. */
static int find_loop(Lowering *lowering, const Member *member, const Index *at)
{
    Loop *loops = lowering->builder.nest->loops.items;
    const Tensor *self = member->arguments[0].tensor;
    int dim = member_dim(member, "dim", self->rank);
    if (self->rank == 0 || size_is(self->sizes[dim], 1))
        return NO_LOOP;
    const Term *term = at[dim].count == 1 && size_is(at[dim].offset, 0) ? at[dim].terms : NULL;
    bool fits = term && term->loop != NO_LOOP && size_is(term->stride, 1) &&
                size_eq(term->count, self->sizes[dim]) && !loops[term->loop].sweep;
    for (int d = 0; fits && d < self->rank; d++)
        fits = d == dim || (size_is(index_loop_stride(&at[d], term->loop), 0) &&
                            !(at[d].count && at[d].terms[at[d].count - 1].loop == NO_LOOP));
    if (!fits) {
        lower_tangle(lowering);
        return NO_LOOP;
    }
    loops[term->loop].is_serial = true;
    return term->loop;
}

StepId lower_running(Lowering *lowering, int loop, FormulaOp op, StepId element)
{
    StepBuilder *builder = &lowering->builder;
    Dtype held = step_at(builder, element)->dtype;
    return loop == NO_LOOP
               ? element
               : step_add(builder,
                          (Step){STEP_SCAN, op, held, 1, {element}, loop, fold_identity(op, held)});
}

StepId lower_scan(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    Dtype dtype = maker_tensor(lowering->maker)->dtype;
    int loop = find_loop(lowering, member, at);
    StepId element =
        step_cast(builder, lower_element(lowering, member->arguments[0].tensor, at), dtype);
    Dtype held =
        dtype_is_floating(dtype) ? DTYPE_DOUBLE : DTYPE_LONG; /* as PyTorch does on the CPU */
    return lower_running(lowering, loop, member->overload->row->op,
                         step_cast(builder, element, held));
}

/* Of equals the last wins, and a NaN beats any number. */
StepId lower_running_extreme(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *self = member->arguments[0].tensor;
    int loop = find_loop(lowering, member, at);
    StepId element = lower_working(lowering, self, at);
    element = self->dtype == DTYPE_BOOL ? step_cast(builder, element, DTYPE_LONG) : element;
    StepId extreme = lower_running(lowering, loop, member->overload->row->op, element);
    if (lowering->maker->result == 0)
        return extreme;
    StepId wins = step_apply(builder, FORMULA_OR, step_apply(builder, FORMULA_EQ, element, extreme),
                             step_apply(builder, FORMULA_NE, element, element));
    StepId place = index_step(builder, at[member_dim(member, "dim", self->rank)]);
    return lower_running(lowering, loop, FORMULA_MAX,
                         step_select(builder, wins, place, step_like(builder, place, 0)));
}

typedef struct {
    const Member *member;
    const Tensor *totals; /* a Double for each row, with a size of 1 along it */
    int dim;
} LogSum;

static void add_logarithm(Lowering *lowering, const void *state, const Index *at)
{
    const LogSum *sum = state;
    StepBuilder *builder = &lowering->builder;
    Index *row = lower_indices(lowering, at, sum->totals->rank);
    row[sum->dim] = (Index){0};
    StepId a = lower_reload(lowering, sum->totals, row);
    StepId b = step_cast(builder, lower_element(lowering, sum->member->arguments[0].tensor, at),
                         DTYPE_DOUBLE);
    StepId larger = step_apply(builder, FORMULA_MAX, a, b);
    StepId gap =
        step_select(/* equal infinities have no difference */
                    builder, step_apply(builder, FORMULA_EQ, a, b), step_like(builder, a, 0),
                    step_apply(builder, FORMULA_SUB, step_apply(builder, FORMULA_MIN, a, b),
                               larger));
    StepId total =
        step_apply(builder, FORMULA_ADD, larger,
                   step_apply(builder, FORMULA_LOG1P, step_apply(builder, FORMULA_EXP, gap, 0), 0));
    lower_overwrite(lowering, sum->totals, row, total);
    lower_overwrite(lowering, sum->member->results[0].tensor, at, total);
}

/* No one op of a scan does it, so each row keeps its total in memory. */
void lower_running_log_sum_exp(Lowering *lowering, const Member *member)
{
    const Tensor *self = member->arguments[0].tensor;
    if (!dtype_is_floating(self->dtype)) {
        lower_refuse(lowering, member, "needs reals");
        return;
    }
    LogSum sum = {member, .dim = member_dim(member, "dim", self->rank)};
    Size sizes[RANK_LIMIT];
    for (int d = 0; d < self->rank; d++)
        sizes[d] = d == sum.dim ? size_of(1) : self->sizes[d];
    sum.totals = lower_temporary(lowering, DTYPE_DOUBLE, sizes, self->rank);
    lower_fill(lowering, sum.totals, datum_float(-INFINITY));
    lower_walk(lowering, (ElementWalk){self, add_logarithm, &sum, UINT64_C(1) << sum.dim});
}
