#include "codegen/loops/steps.h"

void step_builder_free(StepBuilder *builder)
{
    map_free(&builder->made);
    buffer_free(&builder->key);
}

Step step_renamed(Arena *arena, Step step, const StepId *renamed)
{
    for (int i = 0; renamed && i < step.operand_count; i++)
        step.operands[i] = renamed[step.operands[i]];
    Index *index = &step.index;
    if (index->count)
        index->terms = arena_copy(arena, index->terms, sizeof(Term) * (size_t)index->count);
    for (int i = 0; renamed && i < index->count; i++) {
        if (index->terms[i].loop == NO_LOOP)
            index->terms[i].step = renamed[index->terms[i].step];
    }
    return step;
}

void index_spell(const Index *index, Buffer *key)
{
    int64_t head[] = {index->count, index->offset.value, (intptr_t)index->offset.expr};
    buffer_append(key, head, sizeof head);
    for (int i = 0; i < index->count; i++) {
        const Term *term = &index->terms[i];
        int64_t words[] = {term->loop, term->step, term->stride.value, (intptr_t)term->stride.expr};
        buffer_append(key, words, sizeof words);
    }
}

bool steps_meet(const Step *a, const Step *b)
{
    Buffer left = {0}, right = {0};
    index_spell(&a->index, &left);
    index_spell(&b->index, &right);
    bool is_same = a->slot == b->slot && left.length == right.length &&
                   memcmp(left.data, right.data, left.length) == 0;
    buffer_free(&left);
    buffer_free(&right);
    return is_same;
}

StepId step_add(StepBuilder *builder, Step step)
{
    Nest *nest = builder->nest;
    int64_t words[] = {step.kind,           step.op,
                       step.dtype,          step.slot,
                       step.is_approximate, step.is_ordered,
                       step.operands[0],    step.operands[1],
                       step.operands[2],    step.number.integer.value /* a real's bits too */};
    buffer_truncate(&builder->key, 0);
    buffer_append(&builder->key, words, sizeof words);
    index_spell(&step.index, &builder->key);
    MapEntry *entry = map_insert(&builder->made, builder->key.data, builder->key.length);
    if (!entry->number) {
        step.node = builder->node;
        vec_push(&nest->steps, step);
        entry->number = nest->steps.count;
    }
    return (StepId)entry->number - 1;
}

StepId step_copy(StepBuilder *builder, const Step *step, const StepId *renamed)
{
    builder->node = step->node;
    return step_add(builder, step_renamed(builder->arena, *step, renamed));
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

bool step_is_number(const StepBuilder *builder, StepId step, double number)
{
    return step_at(builder, step)->kind == STEP_CONSTANT &&
           datum_real(step_at(builder, step)->number) == number;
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
    /* The usual `alpha`, and the tests that an index passes wherever it is. */
    bool has_identity = op == FORMULA_MUL || (op == FORMULA_AND && dtype == DTYPE_BOOL);
    if (has_identity && (step_is_number(builder, a, 1) || step_is_number(builder, b, 1)))
        return step_is_number(builder, a, 1) ? b : a;
    bool has_approximation = op == FORMULA_EXP || op == FORMULA_TANH || op == FORMULA_ERF;
    return step_add(builder, (Step){STEP_APPLY,
                                    op,
                                    dtype,
                                    count,
                                    {a, count == 1 ? 0 : b},
                                    .is_approximate = builder->is_approximate &&
                                                      has_approximation && dtype == DTYPE_FLOAT});
}

StepId step_like(StepBuilder *builder, StepId model, double number)
{
    return step_constant(builder, datum_float(number), step_at(builder, model)->dtype);
}

StepId step_with(StepBuilder *builder, FormulaOp op, StepId a, double number)
{
    return step_apply(builder, op, a, step_like(builder, a, number));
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
