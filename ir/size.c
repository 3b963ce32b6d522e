#include "ir/size.h"

static const SizeExpr *intern(SizeScope *scope, SizeOp op, int64_t number, const SizeExpr *left,
                              const SizeExpr *right)
{
    const int64_t key[] = {op, number, left ? left->id : -1, right ? right->id : -1};
    MapEntry *entry = map_insert(&scope->interned, key, sizeof key);
    if (!entry->pointer) {
        SizeExpr expr = {op, scope->expressions.count, number, left, right, scope};
        entry->pointer = arena_copy(&scope->arena, &expr, sizeof expr);
        vec_push(&scope->expressions, entry->pointer);
    }
    return entry->pointer;
}

static const SizeExpr *expr_of(SizeScope *scope, Size size)
{
    return size.expr ? size.expr : intern(scope, EXPR_CONSTANT, size.value, NULL, NULL);
}

Size size_new_symbol(SizeScope *scope, int64_t value)
{
    return (Size){value, intern(scope, EXPR_SYMBOL, scope->symbol_count++, NULL, NULL)};
}

void size_scope_free(SizeScope *scope)
{
    arena_free(&scope->arena);
    map_free(&scope->interned);
    map_free(&scope->decided);
    vec_free(&scope->expressions);
    vec_free(&scope->guards);
    *scope = (SizeScope){0};
}

int64_t size_compute(SizeOp op, int64_t a, int64_t b)
{
    switch (op) {
    case EXPR_ADD:
        return (int64_t)((uint64_t)a + (uint64_t)b);
    case EXPR_SUB:
        return (int64_t)((uint64_t)a - (uint64_t)b);
    case EXPR_MUL:
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case EXPR_FLOOR_DIV:
        if (b == 0 || b == -1)
            return size_compute(EXPR_MUL, a, b);
        return a / b - (a % b != 0 && (a < 0) != (b < 0));
    case EXPR_MOD:
        if (b == 0 || b == -1)
            return 0;
        return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
    case EXPR_MIN:
        return MIN(a, b);
    default:
        return MAX(a, b);
    }
}

static bool is_number(Size size, int64_t value)
{
    return !size.expr && size.value == value;
}

static Size combine(SizeOp op, Size a, Size b)
{
    Size result = size_of(size_compute(op, a.value, b.value));
    if (!a.expr && !b.expr)
        return result;
    SizeScope *scope = (a.expr ? a.expr : b.expr)->scope;
    const SizeExpr *left = expr_of(scope, a), *right = expr_of(scope, b);
    bool commutes = op == EXPR_ADD || op == EXPR_MUL || op == EXPR_MIN || op == EXPR_MAX;
    bool swapped = commutes && (!a.expr || (b.expr && right->id < left->id));
    result.expr = intern(scope, op, 0, swapped ? right : left, swapped ? left : right);
    return result;
}

Size size_add(Size a, Size b)
{
    return is_number(a, 0) ? b : is_number(b, 0) ? a : combine(EXPR_ADD, a, b);
}

/* What is left of an expression once an added or subtracted constant is taken off. */
static const SizeExpr *without_offset(const SizeExpr *expr)
{
    while (expr && (expr->op == EXPR_ADD || expr->op == EXPR_SUB) &&
           expr->right->op == EXPR_CONSTANT)
        expr = expr->left;
    return expr;
}

Size size_sub(Size a, Size b)
{
    if (without_offset(a.expr) == without_offset(b.expr))
        return size_of(size_compute(EXPR_SUB, a.value, b.value));
    return is_number(b, 0) ? a : combine(EXPR_SUB, a, b);
}

Size size_mul(Size a, Size b)
{
    if (is_number(a, 0) || is_number(b, 1))
        return a;
    return is_number(b, 0) || is_number(a, 1) ? b : combine(EXPR_MUL, a, b);
}

Size size_grow(Size size, Size amount)
{
    int64_t sum = 0;
    return __builtin_add_overflow(size.value, amount.value, &sum) ? size_of(INT64_MAX)
                                                                  : size_add(size, amount);
}

Size size_scale(Size size, Size factor)
{
    int64_t product = 0;
    return __builtin_mul_overflow(size.value, factor.value, &product) ? size_of(INT64_MAX)
                                                                      : size_mul(size, factor);
}

Size size_floor_div(Size a, Size b)
{
    return is_number(b, 1) ? a : combine(EXPR_FLOOR_DIV, a, b);
}

Size size_ceil_div(Size a, Size b)
{
    return size_floor_div(size_add(a, size_sub(b, size_of(1))), b);
}

Size size_mod(Size a, Size b)
{
    return is_number(b, 1) ? size_of(0) : combine(EXPR_MOD, a, b);
}

Size size_min(Size a, Size b)
{
    return size_same(a, b) ? a : combine(EXPR_MIN, a, b);
}

Size size_max(Size a, Size b)
{
    return size_same(a, b) ? a : combine(EXPR_MAX, a, b);
}

static bool holds(int64_t a, Relation relation, int64_t b)
{
    return relation == RELATION_EQ   ? a == b
           : relation == RELATION_NE ? a != b
           : relation == RELATION_LT ? a < b
                                     : a <= b;
}

static void record(SizeScope *scope, Size a, Relation relation, Size b)
{
    SizeGuard guard = {relation, expr_of(scope, a), expr_of(scope, b), scope->site};
    const int key[] = {relation, guard.left->id, guard.right->id};
    if (!map_insert(&scope->decided, key, sizeof key)->number++)
        vec_push(&scope->guards, guard);
}

bool size_decide(Size a, Relation relation, Size b)
{
    bool truth = holds(a.value, relation, b.value);
    if (a.expr == b.expr)
        return truth;
    SizeScope *scope = (a.expr ? a.expr : b.expr)->scope;
    if (truth)
        record(scope, a, relation, b);
    else if (relation == RELATION_EQ || relation == RELATION_NE)
        record(scope, a, relation == RELATION_EQ ? RELATION_NE : RELATION_EQ, b);
    else
        record(scope, b, relation == RELATION_LT ? RELATION_LE : RELATION_LT, a);
    return truth;
}

int64_t size_fix(Size size)
{
    size_is(size, size.value);
    return size.value;
}
