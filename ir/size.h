/* Integers that may stand for an expression over symbols.
 *
 * A Size always has the value that it had in the call being followed, so every question about
 * it has an answer. When the answer hangs on a symbol, asking records a guard: the condition
 * under which the same path would be taken again. Shape rules are written once against this
 * interface, and serve plain numbers and symbols alike. */
#pragma once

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

/* Interned by its SizeScope, so equal expressions are the same pointer. */
typedef struct SizeExpr {
    SizeOp op;
    int id;         /* its place among the scope's expressions; operands come first */
    int64_t number; /* a constant's value, or a symbol's index */
    const struct SizeExpr *left, *right;
    struct SizeScope *scope;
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
    Map interned, decided;
    VEC(const SizeExpr *) expressions;
    VEC(SizeGuard) guards;
    int symbol_count;
    int32_t site; /* set by the owner: the node now being evaluated */
} SizeScope;

static inline Size size_of(int64_t value)
{
    return (Size){value, NULL};
}

Size size_new_symbol(SizeScope *scope, int64_t value);
void size_scope_free(SizeScope *scope);

/* Arithmetic wraps, as TorchScript's does. Division is Python's, and by zero gives zero. */
Size size_add(Size a, Size b);
Size size_sub(Size a, Size b);
Size size_mul(Size a, Size b);
Size size_floor_div(Size a, Size b);
Size size_ceil_div(Size a, Size b);
Size size_mod(Size a, Size b);
Size size_min(Size a, Size b);
Size size_max(Size a, Size b);
int64_t size_compute(SizeOp op, int64_t a, int64_t b); /* the same, on plain numbers */
/* For a result's sizes: these two do not wrap, but give a size that no tensor can have. */
Size size_grow(Size size, Size amount);
Size size_scale(Size size, Size factor);

/* Questions, each of which may record a guard. */
bool size_decide(Size a, Relation relation, Size b);
int64_t size_fix(Size size); /* its value, which it must then always have */

static inline bool size_eq(Size a, Size b)
{
    return a.expr == b.expr && (a.expr || a.value == b.value) ? true
                                                              : size_decide(a, RELATION_EQ, b);
}

static inline bool size_is(Size size, int64_t value)
{
    return size.expr ? size_decide(size, RELATION_EQ, size_of(value)) : size.value == value;
}

static inline bool size_lt(Size a, Size b)
{
    return size_decide(a, RELATION_LT, b);
}

static inline bool size_le(Size a, Size b)
{
    return size_decide(a, RELATION_LE, b);
}

/* Whether they are equal whatever the symbols are. Records nothing. */
static inline bool size_same(Size a, Size b)
{
    return a.expr == b.expr && a.value == b.value;
}
