/* Quotients and remainders, with the rewrites that Inductor's make as soon as they are built. */
#include "analysis/inductor/index/internal.h"

static bool is_number(Size size, int64_t number)
{
    return size_same(size, size_of(number));
}

static Size bare(SizeOp op, SizeScope *scope, Size a, Size b)
{
    const SizeExpr *left = size_intern(scope, a);
    return size_atom(op, left, size_intern(scope, b));
}

static SizeScope *scope_of_either(Size a, Size b)
{
    return (a.expr ? a.expr : b.expr)->scope;
}

Size term_size(const Monomial *term, int omitted)
{
    Size product = size_of(term->coefficient);
    for (int i = 0; i < term->degree; i++)
        product = i == omitted ? product : size_mul(product, size_of_expr(term->atoms[i]));
    return product;
}

bool index_as_quotient(Size index, Division *division)
{
    if (!index.expr || index.expr->op != EXPR_FLOOR_DIV)
        return false;
    *division = (Division){size_of_expr(index.expr->left), size_of_expr(index.expr->right)};
    return true;
}

bool index_as_modular(Size index, Division *division)
{
    if (!index.expr || index.expr->op != EXPR_MOD ||
        !index_as_quotient(size_of_expr(index.expr->left), division))
        return false;
    division->modulus = size_of_expr(index.expr->right);
    return true;
}

static bool divide_exactly(Size size, Size divisor, Size *quotient)
{
    if (is_number(divisor, 0) || (!size.expr && divisor.expr && size.value))
        return false;
    if (!size.expr) {
        *quotient = size_of(size_compute(EXPR_FLOOR_DIV, size.value, divisor.value));
        return !size_compute(EXPR_MOD, size.value, divisor.value);
    }
    SizeScope *scope = size.expr->scope;
    Polynomial rest = index_terms(size);
    Polynomial multiples = polynomial_divide(&rest, size_intern(scope, divisor));
    if (!rest.count)
        *quotient = polynomial_intern(scope, &multiples);
    return !rest.count;
}

bool size_known_multiple(Size size, Size divisor)
{
    return divide_exactly(size, divisor, &size);
}

static int64_t number_gcd(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = size_compute(EXPR_MOD, a, b);
        a = b;
        b = rest;
    }
    return a < 0 ? size_compute(EXPR_SUB, 0, a) : a;
}

/* Narrows `common` to what it shares with every term. */
static void keep_common(Monomial *common, const Polynomial *sum)
{
    for (const Monomial *term = sum->terms; term < sum->terms + sum->count; term++) {
        int kept = 0;
        for (int i = 0, j = 0; i < common->degree; i++) {
            while (j < term->degree && term->atoms[j]->id < common->atoms[i]->id)
                j++;
            if (j < term->degree && term->atoms[j] == common->atoms[i])
                common->atoms[kept++] = term->atoms[j++];
        }
        common->degree = kept;
        common->coefficient = number_gcd(common->coefficient, term->coefficient);
    }
}

Size index_gcd(Size a, Size b)
{
    if (is_number(a, 0) || is_number(b, 0))
        return size_add(a, b);
    Polynomial first = index_terms(a), second = index_terms(b);
    Monomial common = second.terms[0];
    keep_common(&common, &second);
    Size sum = size_of(1);
    if (second.count > 1 &&
        !(divide_exactly(b, term_size(&common, -1), &sum) && size_known_multiple(a, sum)))
        sum = size_of(1);
    keep_common(&common, &first);
    return size_mul(term_size(&common, -1), sum);
}

void division_reduce(Division *division)
{
    if (is_number(division->divisor, 1))
        return;
    Size common = index_gcd(division->base, division->divisor), base, divisor;
    if (!is_number(common, 1) && divide_exactly(division->base, common, &base) &&
        divide_exactly(division->divisor, common, &divisor)) {
        division->base = base;
        division->divisor = divisor;
    }
}

/* The terms that `divisor` goes into, summed. Says whether all the others are never negative. */
static Size sum_multiples(Size size, Size divisor, bool *rest_is_natural)
{
    Polynomial sum = index_terms(size);
    Size multiples = size_of(0);
    *rest_is_natural = true;
    for (const Monomial *term = sum.terms; term < sum.terms + sum.count; term++) {
        Size part = term_size(term, -1);
        if (size_known_multiple(part, divisor))
            multiples = size_add(multiples, part);
        else
            *rest_is_natural &= size_bounds(part).low >= 0;
    }
    return multiples;
}

static Size quotient_of(Size base, Size divisor)
{
    Division inner, reduced = {base, divisor};
    Size whole;
    bool is_natural;
    if (divide_exactly(base, divisor, &whole))
        return whole;
    if (index_as_quotient(base, &inner) && divisor.value > 0)
        return size_floor_div(inner.base, size_mul(inner.divisor, divisor));
    /* Terms come out only from under a plain number. */
    Size multiples = divisor.expr ? size_of(0) : sum_multiples(base, divisor, &is_natural);
    if (multiples.expr || multiples.value) {
        if (divide_exactly(multiples, divisor, &whole))
            return size_add(whole, size_floor_div(size_sub(base, multiples), divisor));
    }
    division_reduce(&reduced);
    return size_same(reduced.divisor, divisor)
               ? bare(EXPR_FLOOR_DIV, scope_of_either(base, divisor), base, divisor)
               : size_floor_div(reduced.base, reduced.divisor);
}

/* By what sympy itself knows of a size's symbols, which is only that they are positive. */
static SizeRange sympy_bounds(const SizeExpr *expr, int depth)
{
    enum { DEPTH_LIMIT = 12 };
    if (expr->op == EXPR_SYMBOL)
        return AT_LEAST(fmin(expr->range.low, 1));
    if (expr->op == EXPR_CONSTANT || depth == DEPTH_LIMIT)
        return expr->range;
    return size_range_of(expr->op, sympy_bounds(expr->left, depth + 1),
                         sympy_bounds(expr->right, depth + 1));
}

/* The Max(1, s0//2) of a stride stands though s0 is at least 2, and keeps loops from merging. */
static bool keeps_maximum(Size size, Size one)
{
    return is_number(one, 1) && !index_marks(size) && sympy_bounds(size.expr, 0).low < 1;
}

bool index_spell_atom(SizeOp op, Size a, Size b, Size *result)
{
    SizeScope *scope = scope_of_either(a, b);
    if (op == EXPR_MAX && (keeps_maximum(a, b) || keeps_maximum(b, a)))
        *result = bare(op, scope, a.expr ? a : b, size_of(1));
    else if (op >= EXPR_MIN || is_number(b, 0))
        return false;
    else if (op == EXPR_FLOOR_DIV)
        *result = quotient_of(a, b);
    else
        *result = size_known_multiple(a, b) ? size_of(0) : bare(op, scope, a, b);
    return true;
}

Size index_floor_div(Size base, Size divisor)
{
    return size_floor_div(base, divisor);
}

Size index_modular(Size base, Size divisor, Size modulus)
{
    if (is_number(base, 0) || is_number(modulus, 1))
        return size_of(0);
    Division own = {base, divisor}, inner;
    division_reduce(&own);
    if (!own.base.expr && !own.divisor.expr && !modulus.expr)
        return size_mod(size_floor_div(own.base, own.divisor), modulus);
    bool is_natural;
    Size periods = sum_multiples(own.base, size_mul(own.divisor, modulus), &is_natural);
    if (is_natural && !is_number(periods, 0))
        return index_modular(size_sub(own.base, periods), own.divisor, modulus);
    if (index_as_quotient(own.base, &inner))
        return index_modular(inner.base, size_mul(inner.divisor, own.divisor), modulus);
    SizeScope *scope = scope_of_either(own.base.expr ? own.base : own.divisor, modulus);
    Size digit = bare(EXPR_MOD, scope, bare(EXPR_FLOOR_DIV, scope, own.base, own.divisor), modulus);
    if (size_bounds(own.base).low < 0) /* generated code takes remainders as C does */
        ((SizeExpr *)digit.expr)->range.low = -digit.expr->range.high;
    return digit;
}
