/* Pointwise operators that no scalar formula describes. */
#include <math.h>

#include "codegen/lower/lowering.h"

StepId lower_nan_to_num(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *self = member->arguments[0].tensor;
    StepId x = lower_working(lowering, self, at), finite = x;
    if (!dtype_is_floating(self->dtype))
        return x;
    double largest = element_largest(self->dtype);
    StepId tests[] = {step_apply(builder, FORMULA_NE, x, x),
                      step_with(builder, FORMULA_EQ, x, INFINITY),
                      step_with(builder, FORMULA_EQ, x, -INFINITY)};
    double replacements[] = {member_real(member, "nan", 0), member_real(member, "posinf", largest),
                             member_real(member, "neginf", -largest)};
    for (int i = 0; i < COUNT_OF(tests); i++)
        finite = step_select(builder, tests[i], step_like(builder, x, replacements[i]), finite);
    return finite;
}

StepId lower_eye(Lowering *lowering, const Member *member, const Index *at)
{
    (void)member;
    StepBuilder *builder = &lowering->builder;
    return step_apply(builder, FORMULA_EQ, index_step(builder, at[0]), index_step(builder, at[1]));
}

/* Each half counts from its own end, so both ends are exact. */
StepId lower_linspace(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *shape = maker_tensor(lowering->maker);
    StepId start =
        step_cast(builder, lower_number(lowering, member, 0, shape->dtype), DTYPE_DOUBLE);
    StepId end = step_cast(builder, lower_number(lowering, member, 1, shape->dtype), DTYPE_DOUBLE);
    if (size_is(shape->sizes[0], 1))
        return start;
    StepId last = lower_size(lowering, size_sub(shape->sizes[0], size_of(1)), DTYPE_DOUBLE);
    StepId gap =
        step_apply(builder, FORMULA_DIV, step_apply(builder, FORMULA_SUB, end, start), last);
    StepId i = step_cast(builder, index_step(builder, at[0]), DTYPE_DOUBLE);
    StepId is_early = step_apply(builder, FORMULA_LT, step_with(builder, FORMULA_MUL, i, 2), last);
    StepId gaps = step_select(builder, is_early, i, step_apply(builder, FORMULA_SUB, i, last));
    return step_apply(builder, FORMULA_ADD, step_select(builder, is_early, start, end),
                      step_apply(builder, FORMULA_MUL, gap, gaps));
}
