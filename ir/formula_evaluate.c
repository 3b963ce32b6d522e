/* Formulas on single numbers: for folding, and for the sizes that graphs compute. */
#include <math.h>

#include "ir/formula.h"

static double python_mod(double a, double b)
{
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Not floor(a / b): the quotient can round up to a whole number that is too large. */
static double python_floor_div(double a, double b)
{
    if (b == 0)
        return a / b;
    double rest = fmod(a, b);
    double quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    return quotient == 0 ? copysign(0, a / b) : floor(quotient + 0.5);
}

static double (*const unary_functions[FORMULA_OP_COUNT])(double) = {
    [FORMULA_ABS] = fabs,    [FORMULA_FLOOR] = floor, [FORMULA_CEIL] = ceil,
    [FORMULA_TRUNC] = trunc, [FORMULA_RINT] = rint,   [FORMULA_SQRT] = sqrt,
    [FORMULA_EXP] = exp,     [FORMULA_EXPM1] = expm1, [FORMULA_LOG] = log,
    [FORMULA_LOG1P] = log1p, [FORMULA_LOG2] = log2,   [FORMULA_LOG10] = log10,
    [FORMULA_SIN] = sin,     [FORMULA_COS] = cos,     [FORMULA_TAN] = tan,
    [FORMULA_ASIN] = asin,   [FORMULA_ACOS] = acos,   [FORMULA_ATAN] = atan,
    [FORMULA_SINH] = sinh,   [FORMULA_COSH] = cosh,   [FORMULA_TANH] = tanh,
    [FORMULA_ASINH] = asinh, [FORMULA_ACOSH] = acosh, [FORMULA_ATANH] = atanh,
    [FORMULA_ERF] = erf,     [FORMULA_ERFC] = erfc,   [FORMULA_LGAMMA] = lgamma,
};

static double (*const binary_functions[FORMULA_OP_COUNT])(double, double) = {
    [FORMULA_FLOOR_DIV] = python_floor_div,
    [FORMULA_MOD] = python_mod,
    [FORMULA_FMOD] = fmod,
    [FORMULA_POW] = pow,
    [FORMULA_ATAN2] = atan2,
    [FORMULA_HYPOT] = hypot,
    [FORMULA_COPYSIGN] = copysign,
};

double formula_apply_real(FormulaOp op, double a, double b)
{
    switch (op) {
    case FORMULA_NEG:
        return -a;
    case FORMULA_ADD:
        return a + b;
    case FORMULA_SUB:
        return a - b;
    case FORMULA_MUL:
        return a * b;
    case FORMULA_DIV:
        return a / b;
    case FORMULA_TRUNC_DIV:
        return trunc(a / b);
    case FORMULA_MIN:
        return isnan(b) || b < a ? b : a;
    case FORMULA_MAX:
        return isnan(b) || b > a ? b : a;
    case FORMULA_EQ:
    case FORMULA_NE:
        return (a == b) == (op == FORMULA_EQ);
    case FORMULA_LT:
    case FORMULA_GT:
        return op == FORMULA_LT ? a < b : a > b;
    case FORMULA_LE:
    case FORMULA_GE:
        return op == FORMULA_LE ? a <= b : a >= b;
    default:
        return unary_functions[op]    ? unary_functions[op](a)
               : binary_functions[op] ? binary_functions[op](a, b)
                                      : NAN;
    }
}

static bool compare_integers(FormulaOp op, Size a, Size b)
{
    if (op == FORMULA_EQ || op == FORMULA_NE)
        return size_eq(a, b) == (op == FORMULA_EQ);
    Relation relation = op == FORMULA_LT || op == FORMULA_GT ? RELATION_LT : RELATION_LE;
    return op <= FORMULA_LE ? size_decide(a, relation, b) : size_decide(b, relation, a);
}

static int64_t apply_to_bits(FormulaOp op, int64_t a, int64_t b)
{
    bool shifts_out = b < 0 || b > 63;
    switch (op) {
    case FORMULA_NOT:
        return ~a;
    case FORMULA_AND:
        return a & b;
    case FORMULA_OR:
        return a | b;
    case FORMULA_XOR:
        return a ^ b;
    case FORMULA_SHL:
        return shifts_out ? 0 : (int64_t)((uint64_t)a << b);
    default:
        return a >> (shifts_out ? 63 : b);
    }
}

static Size integer_power(Size base, int64_t exponent)
{
    if (exponent < 0)
        return size_of(size_is(base, 1) ? 1 : !size_is(base, -1) ? 0 : exponent % 2 ? -1 : 1);
    Size power = size_of(1);
    for (; exponent; exponent /= 2, base = size_mul(base, base)) {
        if (exponent % 2)
            power = size_mul(power, base);
    }
    return power;
}

static Datum divide_integers(FormulaOp op, Size a, Size b)
{
    if (size_is(b, 0))
        return (Datum){0};
    Size quotient = size_floor_div(a, b), rest = size_mod(a, b);
    bool towards_zero = op == FORMULA_TRUNC_DIV || op == FORMULA_FMOD;
    if (towards_zero && size_lt(a, size_of(0)) != size_lt(b, size_of(0)) && !size_is(rest, 0)) {
        quotient = size_add(quotient, size_of(1));
        rest = size_sub(rest, b);
    }
    return datum_size(op == FORMULA_MOD || op == FORMULA_FMOD ? rest : quotient);
}

static Datum apply_to_integers(FormulaOp op, Size a, Size b)
{
    switch (op) {
    case FORMULA_NEG:
        return datum_size(size_sub(size_of(0), a));
    case FORMULA_ABS:
        return datum_size(size_max(a, size_sub(size_of(0), a)));
    case FORMULA_ADD:
        return datum_size(size_add(a, b));
    case FORMULA_SUB:
        return datum_size(size_sub(a, b));
    case FORMULA_MUL:
        return datum_size(size_mul(a, b));
    case FORMULA_MIN:
        return datum_size(size_min(a, b));
    case FORMULA_MAX:
        return datum_size(size_max(a, b));
    case FORMULA_POW:
        return datum_size(integer_power(a, size_fix(b)));
    case FORMULA_FLOOR_DIV:
    case FORMULA_TRUNC_DIV:
    case FORMULA_MOD:
    case FORMULA_FMOD:
        return divide_integers(op, a, b);
    default: /* rounding */
        return datum_size(a);
    }
}

Datum formula_apply(FormulaOp op, Datum a, Datum b)
{
    if (formula_op_arity(op) == 1)
        b = a;
    if (!datum_is_number(a) || !datum_is_number(b))
        return (Datum){0};
    bool compares = formula_op_compares(op), bitwise = formula_op_is_bitwise(op);
    if (a.kind == DATUM_FLOAT || b.kind == DATUM_FLOAT || op == FORMULA_DIV ||
        op >= FORMULA_ATAN2) {
        double result = formula_apply_real(op, datum_real(a), datum_real(b));
        return bitwise ? (Datum){0} : compares ? datum_bool(result != 0) : datum_float(result);
    }
    if (compares)
        return datum_bool(compare_integers(op, a.integer, b.integer));
    if (!bitwise)
        return apply_to_integers(op, a.integer, b.integer);
    int64_t bits = apply_to_bits(op, size_fix(a.integer), size_fix(b.integer));
    bool is_logical = a.kind == DATUM_BOOL && b.kind == DATUM_BOOL && op < FORMULA_SHL;
    return is_logical ? datum_bool(bits & 1) : datum_int(bits);
}

bool formula_settles(const Formula *formula, const Datum *arguments, bool *truth)
{
    if (formula->op != FORMULA_IS_NONE && formula->op != FORMULA_IS_TEXT)
        return false;
    Datum argument = arguments[formula->argument];
    *truth = formula->op == FORMULA_IS_NONE
                 ? argument.kind == DATUM_NONE
                 : argument.kind == DATUM_STRING && strcmp(argument.text, formula->text) == 0;
    return true;
}

Datum formula_evaluate(const Formula *formula, const Datum *arguments)
{
    bool truth;
    if (formula_settles(formula, arguments, &truth))
        return arguments[formula->argument].kind ? datum_bool(truth) : (Datum){0};
    if (formula->op == FORMULA_ARGUMENT)
        return arguments[formula->argument];
    if (formula->op == FORMULA_NUMBER)
        return formula->number;
    Datum a = formula_evaluate(formula->operands[0], arguments);
    if (formula->op == FORMULA_SELECT) {
        Datum test = datum_convert(a, DTYPE_BOOL);
        return test.kind
                   ? formula_evaluate(formula->operands[test.integer.value ? 1 : 2], arguments)
                   : test;
    }
    Datum b = formula->operands[1] ? formula_evaluate(formula->operands[1], arguments) : a;
    return formula_apply(formula->op, a, b);
}
