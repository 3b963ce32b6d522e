/* Operators with a scalar formula. */
#include "codegen/lower/lowering.h"

static StepId lower_operand(Lowering *lowering, const Member *member, int argument, Dtype dtype,
                            const Index *at)
{
    const Graph *graph = lowering->ops->graph;
    if (member->arguments[argument].kind != DATUM_TENSOR)
        return lower_number(lowering, member, argument, dtype);
    const Tensor *tensor = member->arguments[argument].tensor;
    /* A trace holds Python's numbers so, and a power by a known one is far cheaper. */
    if (tensor->wrapped && tensor->elements && datum_is_number(tensor->elements[0]) &&
        value_is_constant(graph, node_input(graph, member->node, argument)))
        return step_constant(&lowering->builder, tensor->elements[0], tensor->dtype);
    return lower_broadcast(lowering, tensor, at, member->results[0].tensor->rank);
}

static bool divides_integers(const Step *step)
{
    return step->kind == STEP_APPLY && step->dtype == DTYPE_LONG && step->op >= FORMULA_FLOOR_DIV &&
           step->op <= FORMULA_FMOD;
}

StepId lower_formula(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    Recipe recipe =
        recipe_of_call(member->overload, member->arguments, maker_tensor(lowering->maker)->dtype);
    StepId operands[PARAMETER_LIMIT] = {0};
    for (int i = 0; i < member->overload->parameter_count; i++) {
        if (recipe.dtypes[i] && member->arguments[i].kind != DATUM_TENSOR &&
            !datum_is_number(member->arguments[i]))
            return lower_refuse(lowering, member, "is given something other than a number");
        if (recipe.dtypes[i])
            operands[i] = lower_operand(lowering, member, i, recipe.dtypes[i], at);
    }
    StepId first_new = builder->nest->steps.count;
    StepId element = step_formula(builder, &recipe, member->arguments, operands);
    for (StepId id = first_new, end = builder->nest->steps.count; id < end; id++) {
        Step step = *step_at(builder, id);
        if (step.kind == STEP_APPLY && dtype_is_floating(step.dtype) &&
            formula_op_is_bitwise(step.op))
            return lower_refuse(lowering, member, "is given reals");
        if (divides_integers(&step))
            lower_require(lowering, step_with(builder, FORMULA_NE, step.operands[1], 0),
                          "integer division by zero");
    }
    return element;
}
