#include "ir/size.h"

#include "ir/polynomial.h"

static bool range_holds(SizeRange range, int64_t value)
{
    return range.low <= (double)value && (double)value <= range.high;
}

/* Widened where a double may have been rounded. */
static SizeRange range_between(double low, double high)
{
    const double exact = 0x1p52;
    return (SizeRange){low >= -exact ? fmin(low, exact) : -INFINITY,
                       high <= exact ? fmax(high, -exact) : INFINITY};
}

static double corner(SizeOp op, double a, double b)
{
    return op == EXPR_MUL ? a * b : floor(a / b);
}

SizeRange size_range_of(SizeOp op, SizeRange a, SizeRange b)
{
    if (op == EXPR_ADD || op == EXPR_SUB)
        return op == EXPR_ADD ? range_between(a.low + b.low, a.high + b.high)
                              : range_between(a.low - b.high, a.high - b.low);
    if (op == EXPR_MIN || op == EXPR_MAX)
        return op == EXPR_MIN ? range_between(fmin(a.low, b.low), fmin(a.high, b.high))
                              : range_between(fmax(a.low, b.low), fmax(a.high, b.high));
    if (op != EXPR_MUL && b.low < 1)
        return ANY_NUMBER;
    if (op == EXPR_MOD)
        return range_between(0, b.high - 1);
    /* fmin and fmax pass over the NaN of 0 * inf. */
    double w = corner(op, a.low, b.low), x = corner(op, a.low, b.high);
    double y = corner(op, a.high, b.low), z = corner(op, a.high, b.high);
    return range_between(fmin(fmin(w, x), fmin(y, z)), fmax(fmax(w, x), fmax(y, z)));
}

SizeRange size_bounds(Size size)
{
    return size.expr ? size.expr->range : range_between((double)size.value, (double)size.value);
}

static const SizeExpr *add_expr(SizeScope *scope, SizeExpr expr)
{
    expr.id = scope->expressions.count;
    expr.scope = scope;
    if (!range_holds(expr.range, expr.value))
        expr.range = ANY_NUMBER; /* it has wrapped */
    vec_push(&scope->expressions, arena_copy(&scope->arena, &expr, sizeof expr));
    return vec_last(&scope->expressions);
}

const SizeExpr *size_intern(SizeScope *scope, Size size)
{
    if (size.expr)
        return size.expr;
    MapEntry *entry = map_insert(&scope->interned, &size.value, sizeof size.value);
    if (!entry->pointer)
        entry->pointer =
            add_expr(scope, (SizeExpr){.value = size.value, .range = size_bounds(size)});
    return entry->pointer;
}

static const SizeExpr *intern(SizeOp op, bool is_atom, const SizeExpr *a, const SizeExpr *b)
{
    const int key[] = {op, is_atom, a->id, b->id};
    MapEntry *entry = map_insert(&a->scope->interned, key, sizeof key);
    if (!entry->pointer)
        entry->pointer = add_expr(
            a->scope,
            (SizeExpr){op, is_atom, .value = size_compute(op, a->value, b->value),
                       size_range_of(op, a->range, b->range), a, b, .marks = a->marks | b->marks});
    return entry->pointer;
}

Size size_new_named(SizeScope *scope, const char *name, int64_t value, SizeRange range,
                    uint64_t marks)
{
    SizeExpr symbol = {EXPR_SYMBOL, true,  .index = scope->symbol_count++,
                       value,       range, .marks = marks};
    symbol.name = name ? arena_string(&scope->arena, name, strlen(name)) : NULL;
    return size_of_expr(add_expr(scope, symbol));
}

Size size_new_symbol(SizeScope *scope, int64_t value, SizeRange range)
{
    return size_new_named(scope, NULL, value, range, 0);
}

Size size_new_derived(SizeScope *scope, int64_t value, Size left, Size right)
{
    const SizeExpr *a = size_intern(scope, left), *b = size_intern(scope, right);
    SizeExpr symbol = {EXPR_SYMBOL, true, .index = scope->symbol_count++, value, ANY_NUMBER, a, b};
    return size_of_expr(add_expr(scope, symbol));
}

void size_scope_free(SizeScope *scope)
{
    arena_free(&scope->arena);
    map_free(&scope->interned);
    map_free(&scope->combined);
    map_free(&scope->decided);
    map_free(&scope->named);
    vec_free(&scope->expressions);
    vec_free(&scope->guards);
    *scope = (SizeScope){0};
}

static const SizeExpr *intern_term(SizeScope *scope, const Monomial *term, int64_t coefficient)
{
    bool is_bare = coefficient == 1 && term->degree;
    const SizeExpr *product = is_bare ? term->atoms[0] : size_intern(scope, size_of(coefficient));
    for (int i = is_bare; i < term->degree; i++)
        product = intern(EXPR_MUL, false, product, term->atoms[i]);
    return product;
}

Size polynomial_intern(SizeScope *scope, const Polynomial *sum)
{
    const SizeExpr *total = NULL;
    for (const Monomial *term = sum->terms; term < sum->terms + sum->count; term++) {
        SizeOp sign = total && term->coefficient < 0 ? EXPR_SUB : EXPR_ADD;
        const SizeExpr *next = intern_term(scope, term, size_compute(sign, 0, term->coefficient));
        total = total ? intern(sign, false, total, next) : next;
    }
    return total ? size_of_expr(total) : size_of(0);
}

Size size_atom(SizeOp op, const SizeExpr *a, const SizeExpr *b)
{
    return size_of_expr(intern(op, true, a, b));
}

static Size divide(SizeOp op, const SizeExpr *a, const SizeExpr *b)
{
    if (b->value == 0)
        return b->op == EXPR_CONSTANT ? size_of(0) : size_atom(op, a, b);
    Polynomial terms = polynomial_of(a), multiples = polynomial_divide(&terms, b);
    Size rest = polynomial_intern(a->scope, &terms), divisor = size_of_expr(b), last;
    if (!rest.expr && (!divisor.expr || !rest.value))
        last = size_of(size_compute(op, rest.value, divisor.value));
    else if (size_bounds(rest).low >= 0 && size_bounds(size_sub(rest, divisor)).high < 0)
        last = op == EXPR_MOD ? rest : size_of(0);
    else
        last = size_atom(op, size_intern(a->scope, rest), b);
    if (op == EXPR_MOD || !multiples.count)
        return last;
    size_is(divisor, 0); /* a*b // b is a only while b is not */
    return size_add(polynomial_intern(a->scope, &multiples), last);
}

static Size choose(SizeOp op, const SizeExpr *a, const SizeExpr *b)
{
    SizeRange gap = size_bounds(size_sub(size_of_expr(a), size_of_expr(b)));
    if (gap.high <= 0 || gap.low >= 0)
        return size_of_expr((gap.high <= 0) == (op == EXPR_MIN) ? a : b);
    bool swaps = a->op == EXPR_CONSTANT || (b->op != EXPR_CONSTANT && b->id < a->id);
    return swaps ? size_atom(op, b, a) : size_atom(op, a, b);
}

static Size normalize(SizeOp op, const SizeExpr *a, const SizeExpr *b)
{
    Size spelled;
    if (op >= EXPR_FLOOR_DIV && a->scope->spell &&
        a->scope->spell(op, size_of_expr(a), size_of_expr(b), &spelled))
        return spelled;
    if (op >= EXPR_FLOOR_DIV)
        return op >= EXPR_MIN ? choose(op, a, b) : divide(op, a, b);
    Polynomial sum = polynomial_of(&(SizeExpr){op, .left = a, b});
    return sum.is_too_large ? size_atom(op, a, b) : polynomial_intern(a->scope, &sum);
}

Size size_combine(SizeOp op, Size a, Size b)
{
    Size identity = size_of(op == EXPR_MUL);
    if (op <= EXPR_MUL && (size_same(b, identity) || (op != EXPR_SUB && size_same(a, identity))))
        return size_same(b, identity) ? a : b;
    SizeScope *scope = (a.expr ? a.expr : b.expr)->scope;
    const SizeExpr *left = size_intern(scope, a), *right = size_intern(scope, b);
    const int key[] = {op, left->id, right->id};
    const MapEntry *known = map_find(&scope->combined, key, sizeof key);
    if (known)
        return size_of_expr(known->pointer);
    Size result = normalize(op, left, right);
    if (result.value != size_compute(op, a.value, b.value))
        result =
            size_atom(op, left, right); /* the rules for division and order take it none wraps */
    map_insert(&scope->combined, key, sizeof key)->pointer = size_intern(scope, result);
    return result;
}

Size size_ceil_div(Size a, Size b)
{
    return size_floor_div(size_add(a, size_sub(b, size_of(1))), b);
}

Size size_grow(Size size, Size amount)
{
    return size_wraps(EXPR_ADD, size.value, amount.value) ? size_of(INT64_MAX)
                                                          : size_add(size, amount);
}

Size size_scale(Size size, Size factor)
{
    return size_wraps(EXPR_MUL, size.value, factor.value) ? size_of(INT64_MAX)
                                                          : size_mul(size, factor);
}

static bool is_certain(Size a, Relation relation, Size b)
{
    SizeRange gap = size_bounds(size_sub(a, b));
    return relation != RELATION_EQ && !size_wraps(EXPR_SUB, a.value, b.value) &&
           (gap.high < (relation == RELATION_LE) || (relation == RELATION_NE && gap.low > 0));
}

static void record(SizeScope *scope, Size a, Relation relation, Size b)
{
    SizeGuard guard = {relation, size_intern(scope, a), size_intern(scope, b), scope->site};
    const int key[] = {relation, guard.left->id, guard.right->id};
    if (!map_insert(&scope->decided, key, sizeof key)->number++ && !is_certain(a, relation, b))
        vec_push(&scope->guards, guard);
}

bool size_decide(Size a, Relation relation, Size b)
{
    bool truth = relation_holds(a.value, relation, b.value);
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

Size size_fix_if_small(Size size)
{
    return size_exceeds(size, 1) || !size_exceeds(size, -2) ? size : size_of(size_fix(size));
}

Size size_magnitude(Size size)
{
    return size_exceeds(size, -1) ? size : size_sub(size_of(0), size);
}

const SizeExpr *size_as_linear(Size size, int64_t *stride)
{
    Polynomial sum = size.expr ? polynomial_of(size.expr) : (Polynomial){0};
    bool is_linear = sum.terms[0].degree == 1 && (sum.count == 1 || !sum.terms[1].degree);
    *stride = sum.terms[0].coefficient;
    return is_linear && sum.terms[0].atoms[0]->op == EXPR_SYMBOL ? sum.terms[0].atoms[0] : NULL;
}

void size_mark_operands(const SizeScope *scope, bool *marked)
{
    for (int id = scope->expressions.count - 1; id >= 0; id--) {
        const SizeExpr *expr = scope->expressions.items[id];
        if (marked[id] && expr->left)
            marked[expr->left->id] = marked[expr->right->id] = true;
    }
}

static bool stays(const SizeExpr *expr, const Size *sizes)
{
    return size_same(sizes[expr->id], size_of_expr(expr));
}

void size_substitute(const SizeScope *scope, int count, Size *sizes)
{
    for (int id = 0; id < count; id++) {
        const SizeExpr *expr = scope->expressions.items[id];
        if (expr->op == EXPR_SYMBOL)
            continue;
        sizes[id] = !expr->left || (stays(expr->left, sizes) && stays(expr->right, sizes))
                        ? size_of_expr(expr)
                        : size_apply(expr->op, sizes[expr->left->id], sizes[expr->right->id]);
    }
}

bool size_guard_holds(const SizeGuard *guard, const int64_t *values)
{
    return relation_holds(size_at(size_of_expr(guard->left), values), guard->relation,
                          size_at(size_of_expr(guard->right), values));
}

bool size_scope_admits(const SizeScope *scope, int64_t *values)
{
    bool admits = true;
    FOR_EACH (each, &scope->expressions) {
        const SizeExpr *expr = *each;
        if (expr->op == EXPR_CONSTANT) {
            values[expr->id] = expr->value;
        } else if (expr->op == EXPR_SYMBOL) {
            admits &= range_holds(expr->range, values[expr->id]);
        } else {
            int64_t a = values[expr->left->id], b = values[expr->right->id];
            values[expr->id] = size_compute(expr->op, a, b);
            admits &=
                !size_wraps(expr->op, a, b) || (a == expr->left->value && b == expr->right->value);
        }
    }
    FOR_EACH (guard, &scope->guards)
        admits &= size_guard_holds(guard, values);
    return admits;
}
