/* Integers that may stand for an expression over symbols.
 *
 * A Size always has the value that it had in the call being followed, so every question about
 * it has an answer. When the answer hangs on a symbol, asking records a guard: the condition
 * under which the same path would be taken again. Shape rules and lowering are written once
 * against this interface, and serve plain numbers and symbols alike.
 *
 * Expressions are interned in a normal form (polynomial.h), so a + a and 2*a are one pointer.
 *
 * To use what was worked out for one call in another, with a table of one number an expression:
 *
 *     size_bind(traced, now, values);          for each size, stride and int of the arguments
 *     size_scope_admits(scope, values)         fills in the rest, and checks the guards
 *     size_at(traced, values) == now           for each again: not all of them are symbols
 *
 * If all that is true, size_at gives any other size of that scope as it is in the new call. A
 * launch plan does the same (codegen/launch/sizing.h). So code that reads `value` where it could
 * ask makes a plan wrong for other sizes. */
#pragma once

#include <math.h>

#include "ir/buffer.h"
#include "ir/map.h"

typedef enum {
    EXPR_CONSTANT,
    EXPR_SYMBOL,
    EXPR_ADD,
    EXPR_SUB,
    EXPR_MUL,
    EXPR_FLOOR_DIV,
    EXPR_MOD,
    EXPR_MIN,
    EXPR_MAX,
} SizeOp;

/* Whole numbers or infinities, both included. */
typedef struct {
    double low, high;
} SizeRange;

#define ANY_NUMBER ((SizeRange){-INFINITY, INFINITY})
#define AT_LEAST(low) ((SizeRange){low, INFINITY})

typedef struct SizeExpr {
    SizeOp op;
    bool is_atom; /* the normal form does not look inside it */
    int id;       /* its place among the scope's expressions; operands come first */
    int index;    /* a symbol's place among the symbols */
    int64_t value;
    SizeRange range;
    const struct SizeExpr *left, *right; /* for a symbol, what its owner derives it from, or NULL */
    const char *name;                    /* of a symbol that was read from text */
    struct SizeScope *scope;
    uint64_t marks; /* bits that a symbol's owner gave it; of any other, those of its operands */
} SizeExpr;

typedef struct {
    int64_t value;
    const SizeExpr *expr; /* NULL for a plain number */
} Size;

typedef enum { RELATION_EQ, RELATION_NE, RELATION_LT, RELATION_LE } Relation;

typedef struct {
    Relation relation;
    const SizeExpr *left, *right;
    int32_t site; /* the scope's `site` when it was recorded */
} SizeGuard;

/* The symbols of one compilation, and what it has come to rely on. Zeroed, it is ready. */
typedef struct SizeScope {
    Arena arena;
    Map interned, combined, decided, named;
    VEC(const SizeExpr *) expressions;
    VEC(SizeGuard) guards;
    int symbol_count;
    int32_t site; /* set by the owner: the node now being evaluated */
    /* Set by an owner whose atoms must be spelled as another program's are. False leaves one to
     * the rules here. */
    bool (*spell)(SizeOp op, Size a, Size b, Size *result);
} SizeScope;

static inline Size size_of(int64_t value)
{
    return (Size){value, NULL};
}

static inline Size size_of_expr(const SizeExpr *expr)
{
    return (Size){expr->value, expr->op == EXPR_CONSTANT ? NULL : expr};
}

/* What its range settles needs no guard. */
Size size_new_symbol(SizeScope *scope, int64_t value, SizeRange range);
/* The same, with a name that is copied, and marks. */
Size size_new_named(SizeScope *scope, const char *name, int64_t value, SizeRange range,
                    uint64_t marks);
/* For a function of two sizes that the algebra lacks, and that the scope's owner computes. */
Size size_new_derived(SizeScope *scope, int64_t value, Size left, Size right);
const SizeExpr *size_intern(SizeScope *scope, Size size); /* a plain number too */
void size_scope_free(SizeScope *scope);

/* Arithmetic wraps, as TorchScript's does. Division is Python's, and by zero gives zero. */
static inline int64_t size_compute(SizeOp op, int64_t a, int64_t b)
{
    switch (op) {
    case EXPR_ADD:
        return (int64_t)((uint64_t)a + (uint64_t)b);
    case EXPR_SUB:
        return (int64_t)((uint64_t)a - (uint64_t)b);
    case EXPR_MUL:
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case EXPR_FLOOR_DIV:
        return b == 0 || b == -1 ? (int64_t)((uint64_t)a * (uint64_t)b)
                                 : a / b - (a % b != 0 && (a < 0) != (b < 0));
    case EXPR_MOD:
        return b == 0 || b == -1 ? 0 : a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
    default:
        return op == EXPR_MIN ? MIN(a, b) : MAX(a, b);
    }
}

static inline bool size_wraps(SizeOp op, int64_t a, int64_t b)
{
    return op == EXPR_ADD   ? __builtin_add_overflow(a, b, &a)
           : op == EXPR_SUB ? __builtin_sub_overflow(a, b, &a)
                            : op == EXPR_MUL && __builtin_mul_overflow(a, b, &a);
}

static inline bool relation_holds(int64_t a, Relation relation, int64_t b)
{
    return relation == RELATION_EQ   ? a == b
           : relation == RELATION_NE ? a != b
           : relation == RELATION_LT ? a < b
                                     : a <= b;
}

Size size_combine(SizeOp op, Size a, Size b); /* of which one at least is no plain number */

static inline Size size_apply(SizeOp op, Size a, Size b)
{
    return a.expr || b.expr ? size_combine(op, a, b) : size_of(size_compute(op, a.value, b.value));
}

#define SIZE_OPERATION(name, op)            \
    static inline Size name(Size a, Size b) \
    {                                       \
        return size_apply(op, a, b);        \
    }
SIZE_OPERATION(size_add, EXPR_ADD)
SIZE_OPERATION(size_sub, EXPR_SUB)
SIZE_OPERATION(size_mul, EXPR_MUL)
SIZE_OPERATION(size_floor_div, EXPR_FLOOR_DIV)
SIZE_OPERATION(size_mod, EXPR_MOD)
SIZE_OPERATION(size_min, EXPR_MIN)
SIZE_OPERATION(size_max, EXPR_MAX)
Size size_ceil_div(Size a, Size b);
/* For a result's sizes: these two do not wrap, but give a size that no tensor can have. */
Size size_grow(Size size, Size amount);
Size size_scale(Size size, Size factor);

/* Questions, each of which may record a guard. */
bool size_decide(Size a, Relation relation, Size b);
/* -1, 0 and 1 are fixed, and come back as plain numbers. Any other is held to its sign. */
Size size_fix_if_small(Size size);
Size size_magnitude(Size size);

static inline bool size_eq(Size a, Size b)
{
    return a.expr == b.expr ? a.value == b.value : size_decide(a, RELATION_EQ, b);
}

static inline bool size_is(Size size, int64_t value)
{
    return size_eq(size, size_of(value));
}

/* Its value, which it must then always have. */
static inline int64_t size_fix(Size size)
{
    size_is(size, size.value);
    return size.value;
}

static inline bool size_lt(Size a, Size b)
{
    return a.expr == b.expr ? a.value < b.value : size_decide(a, RELATION_LT, b);
}

static inline bool size_le(Size a, Size b)
{
    return a.expr == b.expr ? a.value <= b.value : size_decide(a, RELATION_LE, b);
}

static inline bool size_exceeds(Size size, int64_t bound)
{
    return size_lt(size_of(bound), size);
}

static inline bool size_divides(Size divisor, Size size)
{
    return size_is(size_mod(size, divisor), 0);
}

/* What is so whatever the symbols are. These record nothing. */
static inline bool size_same(Size a, Size b)
{
    return a.expr == b.expr && a.value == b.value;
}

SizeRange size_bounds(Size size);
SizeRange size_range_of(SizeOp op, SizeRange a, SizeRange b);
/* The symbol of stride * symbol + offset, where those two are plain numbers; else NULL. */
const SizeExpr *size_as_linear(Size size, int64_t *stride);

/* The rest work on a table with an item for each of the scope's expressions, by id. */

/* Marks all that the marked ones are computed from. */
void size_mark_operands(const SizeScope *scope, bool *marked);
/* Fills in the first `count` sizes from those of the symbols, which may be any. */
void size_substitute(const SizeScope *scope, int count, Size *sizes);
/* The same on numbers. False if a symbol is out of its range, or a guard fails. */
bool size_scope_admits(const SizeScope *scope, int64_t *values);
bool size_guard_holds(const SizeGuard *guard, const int64_t *values);

static inline void size_bind(Size traced, int64_t value, int64_t *values)
{
    if (traced.expr && traced.expr->op == EXPR_SYMBOL)
        values[traced.expr->id] = value;
}

static inline int64_t size_at(Size size, const int64_t *values)
{
    return size.expr && size.expr->op != EXPR_CONSTANT ? values[size.expr->id] : size.value;
}
