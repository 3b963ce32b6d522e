/* Appending steps to a nest. Constants are folded, and a step is never made twice. */
#pragma once

#include "codegen/loops.h"
#include "codegen/recipe.h"

/* Zeroed but for `nest`, it is ready. */
typedef struct {
    Nest *nest;
    NodeId node; /* that new steps come from */
    Map made;
} StepBuilder;

void step_builder_free(StepBuilder *builder);

static inline Step *step_at(const StepBuilder *builder, StepId step)
{
    return &builder->nest->steps.items[step];
}

StepId step_add(StepBuilder *builder, Step step);
StepId step_constant(StepBuilder *builder, Datum number, Dtype dtype);
StepId step_cast(StepBuilder *builder, StepId operand, Dtype dtype);
/* The operands are of one working dtype. An op that takes one ignores `b`. */
StepId step_apply(StepBuilder *builder, FormulaOp op, StepId a, StepId b);
StepId step_select(StepBuilder *builder, StepId condition, StepId a, StepId b);

/* A call's formula. `operands` has a step for each argument that the recipe reads. */
StepId step_formula(StepBuilder *builder, const Recipe *recipe, const Datum *arguments,
                    const StepId *operands);
