/* Appending steps to a nest. Constants are folded, and a step is never made twice. */
#pragma once

#include "codegen/loops/loops.h"
#include "codegen/loops/recipe.h"

/* Zeroed but for the first two, it is ready. */
typedef struct {
    Nest *nest;
    Arena *arena;        /* for the terms of indices */
    NodeId node;         /* that new steps come from */
    bool is_approximate; /* whether their functions may be */
    Map made;
    Buffer key;
} StepBuilder;

void step_builder_free(StepBuilder *builder);

static inline Step *step_at(const StepBuilder *builder, StepId step)
{
    return &builder->nest->steps.items[step];
}

/* The steps that it reads: its operands, then its terms, of which a loop's gives -1. */
static inline int step_source_count(const Step *step)
{
    return step->operand_count + step->index.count;
}

static inline StepId step_source(const Step *step, int i)
{
    if (i < step->operand_count)
        return step->operands[i];
    const Term *term = &step->index.terms[i - step->operand_count];
    return term->loop == NO_LOOP ? term->step : -1;
}

/* A copy, with terms of its own, that reads `renamed[id]` wherever the step reads `id`, unless
 * that is NULL. */
Step step_renamed(Arena *arena, Step step, const StepId *renamed);
/* Appends bytes that are equal for equal indices. */
void index_spell(const Index *index, Buffer *key);
/* Whether two accesses are to one place in each iteration. */
bool steps_meet(const Step *a, const Step *b);

/* The store of a value to the place that a load reads. */
static inline Step step_storing(Step load, StepId value)
{
    return (Step){STEP_STORE, .dtype = load.dtype, 1, {value}, load.slot, .index = load.index};
}

StepId step_add(StepBuilder *builder, Step step);
/* Appends a step of another nest, whose earlier steps have the names in `renamed`. */
StepId step_copy(StepBuilder *builder, const Step *step, const StepId *renamed);
StepId step_constant(StepBuilder *builder, Datum number, Dtype dtype);
StepId step_cast(StepBuilder *builder, StepId operand, Dtype dtype);
/* The operands are of one working dtype. An op that takes one ignores `b`. */
StepId step_apply(StepBuilder *builder, FormulaOp op, StepId a, StepId b);
/* With a constant of the dtype of `a` on the right. */
StepId step_with(StepBuilder *builder, FormulaOp op, StepId a, double number);
StepId step_like(StepBuilder *builder, StepId model, double number); /* a constant of its dtype */
StepId step_select(StepBuilder *builder, StepId condition, StepId a, StepId b);

/* Whether it is a constant with that value. */
bool step_is_number(const StepBuilder *builder, StepId step, double number);

/* A call's formula. `operands` has a step for each argument that the recipe reads. */
StepId step_formula(StepBuilder *builder, const Recipe *recipe, const Datum *arguments,
                    const StepId *operands);
