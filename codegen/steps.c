#include "codegen/steps.h"

void step_builder_free(StepBuilder *builder)
{
    map_free(&builder->made);
}

StepId step_add(StepBuilder *builder, Step step)
{
    Nest *nest = builder->nest;
    if (!step_has_access(&step)) {
        int64_t key[] = {step.kind,
                         step.op,
                         step.dtype,
                         step.operands[0],
                         step.operands[1],
                         step.operands[2],
                         step.number.integer.value /* a real's bits too */};
        MapEntry *entry = map_insert(&builder->made, key, sizeof key);
        if (entry->number)
            return (StepId)entry->number - 1;
        entry->number = nest->steps.count + 1;
    }
    step.node = builder->node;
    vec_push(&nest->steps, step);
    return nest->steps.count - 1;
}

StepId step_constant(StepBuilder *builder, Datum number, Dtype dtype)
{
    return step_add(
        builder, (Step){STEP_CONSTANT, .dtype = dtype, .number = element_convert(number, dtype)});
}

StepId step_cast(StepBuilder *builder, StepId operand, Dtype dtype)
{
    const Step *from = step_at(builder, operand);
    if (from->dtype == dtype)
        return operand;
    if (from->kind == STEP_CONSTANT)
        return step_constant(builder, from->number, dtype);
    return step_add(builder,
                    (Step){STEP_CAST, .dtype = dtype, .operand_count = 1, .operands = {operand}});
}

static bool is_one(const Step *step)
{
    return step->kind == STEP_CONSTANT && datum_real(step->number) == 1;
}

StepId step_apply(StepBuilder *builder, FormulaOp op, StepId a, StepId b)
{
    int count = formula_op_arity(op);
    b = count == 1 ? a : b;
    const Step *left = step_at(builder, a), *right = step_at(builder, b);
    Dtype dtype = formula_op_compares(op) ? DTYPE_BOOL : left->dtype;
    if (left->kind == STEP_CONSTANT && right->kind == STEP_CONSTANT) {
        Datum folded = recipe_apply(op, left->number, right->number, left->dtype);
        if (folded.kind)
            return step_constant(builder, folded, dtype);
    }
    if (op == FORMULA_MUL && (is_one(left) || is_one(right))) /* the usual `alpha` */
        return is_one(left) ? b : a;
    return step_add(builder, (Step){STEP_APPLY, op, dtype, count, {a, b}});
}

StepId step_select(StepBuilder *builder, StepId condition, StepId a, StepId b)
{
    const Step *test = step_at(builder, condition);
    if (test->kind == STEP_CONSTANT)
        return test->number.integer.value ? a : b;
    return step_add(
        builder,
        (Step){STEP_APPLY, FORMULA_SELECT, step_at(builder, a)->dtype, 3, {condition, a, b}});
}

typedef struct {
    StepBuilder *builder;
    const Recipe *recipe;
    const Datum *arguments;
    const StepId *operands;
} FormulaCall;

/* The dtype that formula_apply would work in. */
static Dtype operation_dtype(const FormulaCall *call, FormulaOp op, StepId a, StepId b)
{
    Dtype left = step_at(call->builder, a)->dtype, right = step_at(call->builder, b)->dtype;
    if (dtype_is_floating(left) || dtype_is_floating(right) || op == FORMULA_DIV ||
        op >= FORMULA_ATAN2)
        return call->recipe->real;
    bool is_logical = op == FORMULA_SELECT || (formula_op_is_bitwise(op) && op < FORMULA_SHL);
    return is_logical && left == DTYPE_BOOL && right == DTYPE_BOOL ? DTYPE_BOOL : DTYPE_LONG;
}

static StepId build(const FormulaCall *call, const Formula *formula)
{
    StepBuilder *builder = call->builder;
    FormulaOp op = formula->op;
    bool truth;
    if (op == FORMULA_ARGUMENT)
        return step_cast(builder, call->operands[formula->argument],
                         call->recipe->dtypes[formula->argument]);
    if (op == FORMULA_NUMBER)
        return step_constant(builder, formula->number,
                             formula->number.kind == DATUM_FLOAT ? call->recipe->real : DTYPE_LONG);
    if (formula_settles(formula, call->arguments, &truth))
        return step_constant(builder, datum_bool(truth), DTYPE_BOOL);
    if (op == FORMULA_SELECT && formula_settles(formula->operands[0], call->arguments, &truth))
        return build(call, formula->operands[truth ? 1 : 2]);

    StepId first = build(call, formula->operands[0]);
    StepId a = op == FORMULA_SELECT ? build(call, formula->operands[1]) : first;
    int count = formula_op_arity(op);
    StepId b = count > 1 ? build(call, formula->operands[count - 1]) : a;
    Dtype dtype = operation_dtype(call, op, a, b);
    a = step_cast(builder, a, dtype);
    b = step_cast(builder, b, dtype);
    return op == FORMULA_SELECT ? step_select(builder, step_cast(builder, first, DTYPE_BOOL), a, b)
                                : step_apply(builder, op, a, b);
}

StepId step_formula(StepBuilder *builder, const Recipe *recipe, const Datum *arguments,
                    const StepId *operands)
{
    return build(&(FormulaCall){builder, recipe, arguments, operands}, recipe->formula);
}
