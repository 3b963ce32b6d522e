#include "codegen/loops/recipe.h"

#include "analysis/eval/eval.h"

static Datum hold(Datum number, Dtype real)
{
    return number.kind == DATUM_FLOAT && real == DTYPE_FLOAT ? datum_float((float)number.real)
                                                             : number;
}

Datum recipe_apply(FormulaOp op, Datum a, Datum b, Dtype real)
{
    if (op == FORMULA_TRUNC_DIV && a.kind == DATUM_FLOAT) { /* the quotient is rounded first */
        a = recipe_apply(FORMULA_DIV, a, b, real);
        op = FORMULA_TRUNC;
    }
    return hold(formula_apply(op, hold(a, real), hold(b, real)), real);
}

static void find_read_arguments(const Formula *formula, const Datum *arguments, bool *is_read)
{
    bool truth;
    if (formula->op == FORMULA_ARGUMENT) {
        is_read[formula->argument] = true;
    } else if (formula->op == FORMULA_SELECT &&
               formula_settles(formula->operands[0], arguments, &truth)) {
        find_read_arguments(formula->operands[truth ? 1 : 2], arguments, is_read);
    } else {
        for (int i = 0; i < formula_op_arity(formula->op); i++)
            find_read_arguments(formula->operands[i], arguments, is_read);
    }
}

Recipe recipe_of_call(const Overload *overload, const Datum *arguments, Dtype result)
{
    const OpRow *row = overload->row;
    Dtype common = row->rule == RULE_POINTWISE ? eval_compute_dtype(overload, arguments) : result;
    Dtype working = element_working_dtype(common);
    Recipe recipe = {overload->formula, working == DTYPE_FLOAT ? DTYPE_FLOAT : DTYPE_DOUBLE};
    /* Beside 16-bit reals a number mostly keeps a Float's precision. */
    bool narrows = row->promotion == PROMOTE_BOOL || row->flags & OP_NARROWS;
    Dtype of_numbers = working == DTYPE_FLOAT && !narrows ? working : common;
    if (row->flags & OP_BOUNDS && dtype_class(common) == CLASS_INTEGER)
        of_numbers = DTYPE_LONG;

    bool is_read[PARAMETER_LIMIT] = {0};
    find_read_arguments(overload->formula, arguments, is_read);
    for (int i = 0; i < overload->parameter_count; i++) {
        if (!is_read[i])
            continue;
        if (eval_is_selector(&overload->parameters[i]))
            recipe.dtypes[i] = DTYPE_BOOL;
        else if (arguments[i].kind == DATUM_TENSOR && !arguments[i].tensor->wrapped)
            recipe.dtypes[i] = common;
        else
            recipe.dtypes[i] = of_numbers;
    }
    return recipe;
}
