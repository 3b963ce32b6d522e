/* Scalar formulas: what a pointwise operator does to one element, written once in its row of the
 * operator table and shared by the abstract interpreter and every back end.
 *
 * A formula is a C expression over the schema's argument names, such as
 *
 *     self > 0 ? self : self * negative_slope
 *
 * `/` is true division; `&`, `|`, `^` and `~` are bitwise, and so logical on truth values. An
 * optional or string argument is tested as `min == None` or `approximate == 'tanh'`: such a test
 * is settled when the call is known, and the branch not taken is never looked at. */
#pragma once

#include "ir/datum.h"

/* X(name, spelling, operand count) */
#define FORMULA_FUNCTIONS(X)    \
    X(ABS, "abs", 1)            \
    X(FLOOR, "floor", 1)        \
    X(CEIL, "ceil", 1)          \
    X(TRUNC, "trunc", 1)        \
    X(RINT, "rint", 1)          \
    X(MIN, "min", 2)            \
    X(MAX, "max", 2)            \
    X(FLOOR_DIV, "floordiv", 2) \
    X(TRUNC_DIV, "truncdiv", 2) \
    X(MOD, "mod", 2)            \
    X(FMOD, "fmod", 2)          \
    X(POW, "pow", 2)            \
    X(ATAN2, "atan2", 2)        \
    X(HYPOT, "hypot", 2)        \
    X(COPYSIGN, "copysign", 2)  \
    X(SQRT, "sqrt", 1)          \
    X(EXP, "exp", 1)            \
    X(EXPM1, "expm1", 1)        \
    X(LOG, "log", 1)            \
    X(LOG1P, "log1p", 1)        \
    X(LOG2, "log2", 1)          \
    X(LOG10, "log10", 1)        \
    X(SIN, "sin", 1)            \
    X(COS, "cos", 1)            \
    X(TAN, "tan", 1)            \
    X(ASIN, "asin", 1)          \
    X(ACOS, "acos", 1)          \
    X(ATAN, "atan", 1)          \
    X(SINH, "sinh", 1)          \
    X(COSH, "cosh", 1)          \
    X(TANH, "tanh", 1)          \
    X(ASINH, "asinh", 1)        \
    X(ACOSH, "acosh", 1)        \
    X(ATANH, "atanh", 1)        \
    X(ERF, "erf", 1)            \
    X(ERFC, "erfc", 1)          \
    X(LGAMMA, "lgamma", 1)

/* min and max pass a NaN on, floordiv and mod are Python's, and rint rounds a half to even.
 * From atan2 on, the functions are the C library's and take only reals. */
typedef enum {
    FORMULA_ARGUMENT,
    FORMULA_NUMBER,
    FORMULA_IS_NONE, /* argument == None */
    FORMULA_IS_TEXT, /* argument == 'text' */
    FORMULA_SELECT,  /* a ? b : c */
    FORMULA_NEG,
    FORMULA_NOT,
    FORMULA_ADD,
    FORMULA_SUB,
    FORMULA_MUL,
    FORMULA_DIV,
    FORMULA_AND,
    FORMULA_OR,
    FORMULA_XOR,
    FORMULA_SHL,
    FORMULA_SHR,
    FORMULA_EQ,
    FORMULA_NE,
    FORMULA_LT,
    FORMULA_LE,
    FORMULA_GT,
    FORMULA_GE,
#define X(name, spelling, operand_count) FORMULA_##name,
    FORMULA_FUNCTIONS(X)
#undef X
        FORMULA_OP_COUNT
} FormulaOp;

typedef struct Formula {
    FormulaOp op;
    int argument; /* its place in the schema */
    Datum number; /* an int or a float */
    const char *text;
    const struct Formula *operands[3];
} Formula;

/* Gives NULL where the text is no formula over those names. */
const Formula *formula_parse(Arena *arena, const char *text, const char *const *names, int count);
const char *formula_op_spelling(FormulaOp op);
int formula_op_arity(FormulaOp op);

static inline bool formula_op_compares(FormulaOp op)
{
    return op >= FORMULA_EQ && op <= FORMULA_GE;
}

static inline bool formula_op_is_bitwise(FormulaOp op)
{
    return op == FORMULA_NOT || (op >= FORMULA_AND && op <= FORMULA_SHR);
}

/* Whether the formula is a test on None or a string, which `arguments` settle. */
bool formula_settles(const Formula *formula, const Datum *arguments, bool *truth);

/* One step on numbers. Integers stay integers, and symbols symbols, as far as they can; the
 * result is unknown where an operand is, or where an integer is divided by zero. */
Datum formula_apply(FormulaOp op, Datum a, Datum b);
/* The same on reals. A comparison gives 0 or 1. */
double formula_apply_real(FormulaOp op, double a, double b);
Datum formula_evaluate(const Formula *formula, const Datum *arguments);
