/* What the ranges of variables and symbols allow to be said of an index. */
#include "analysis/inductor/index/internal.h"

typedef struct {
    SizeList ranges;
    int64_t walk;
} Nest;

static SizeRange bounds_in(const Nest *nest, Size index);

/* As in C, where the remainder of a negative number is negative. */
static SizeRange remainder_bounds(SizeRange a, SizeRange modulus)
{
    double most = modulus.high - 1;
    if (modulus.low < 1)
        return ANY_NUMBER;
    if (modulus.low != modulus.high)
        return (SizeRange){a.low < 0 ? -most : 0, most};
    if (isfinite(a.low) && trunc(a.low / modulus.low) == trunc(a.high / modulus.low))
        return (SizeRange){fmod(a.low, modulus.low), fmod(a.high, modulus.low)};
    return (SizeRange){fmax(-most, fmin(a.low, 0)), fmin(most, fmax(a.high, 0))};
}

static SizeRange operation_bounds(const Nest *nest, const SizeExpr *expr)
{
    SizeRange a = bounds_in(nest, size_of_expr(expr->left));
    SizeRange b = bounds_in(nest, size_of_expr(expr->right));
    return expr->op == EXPR_MOD ? remainder_bounds(a, b) : size_range_of(expr->op, a, b);
}

/* A variable whose loop has a symbolic size has no upper bound here. */
static SizeRange bounds_in(const Nest *nest, Size index)
{
    if (!(index_marks(index) & ~INDIRECT_MARK))
        return size_bounds(index);
    int position = index_as_variable(index);
    if (position >= 0) {
        bool is_bounded = position < nest->ranges.count && !nest->ranges.items[position].expr;
        return (SizeRange){0, is_bounded ? fmax((double)nest->ranges.items[position].value - 1, 0)
                                         : INFINITY};
    }
    if (index_visit(index.expr)->bounded_in != nest->walk) {
        SizeRange bounds = operation_bounds(nest, index.expr);
        IndexVisit *visit = index_visit(index.expr);
        visit->bounds = bounds;
        visit->bounded_in = nest->walk;
    }
    return index_visit(index.expr)->bounds;
}

static bool is_natural(const Nest *nest, Size index)
{
    return bounds_in(nest, index).low >= 0;
}

static bool is_below(const Nest *nest, Size index, Size limit)
{
    int position = index_as_variable(index);
    if (position >= 0 && position < nest->ranges.count &&
        size_same(nest->ranges.items[position], limit))
        return true;
    return bounds_in(nest, size_sub(limit, index)).low > 0;
}

/* Leaves out each variable that is too small to carry the sum over a multiple of the divisor. */
static Size drop_small_terms(const Nest *nest, Size base, Size divisor)
{
    if (!base.expr || !is_natural(nest, base))
        return base;
    for (int position = 0; position < nest->ranges.count; position++) {
        if (!index_uses(base, position))
            continue;
        Size variable = index_variable(index_scope_of(base.expr), position);
        Size rest = size_sub(base, variable);
        if (!index_uses(rest, position) && is_below(nest, variable, index_gcd(rest, divisor)))
            base = rest;
    }
    return base;
}

static bool is_count(Size size)
{
    return !size.expr && size.value > 0;
}

static Size simplify_modular(const IndexRewriter *rewriter, Size atom)
{
    const Nest *nest = rewriter->state;
    Division outer, inner;
    if (!index_as_modular(atom, &outer))
        return atom;
    Size base = drop_small_terms(nest, outer.base, outer.divisor);
    Size period = size_mul(outer.divisor, outer.modulus);
    if (index_as_modular(base, &inner) && is_count(inner.modulus) && is_count(period) &&
        size_known_multiple(inner.modulus, period))
        return index_modular(inner.base, size_mul(inner.divisor, outer.divisor), outer.modulus);
    return is_natural(nest, base) && is_below(nest, base, period)
               ? size_floor_div(base, outer.divisor)
               : index_modular(base, outer.divisor, outer.modulus);
}

static Size simplify_quotient(const IndexRewriter *rewriter, Size atom)
{
    const Nest *nest = rewriter->state;
    Division outer, inner;
    if (!index_as_quotient(atom, &outer))
        return atom;
    Size base = drop_small_terms(nest, outer.base, outer.divisor);
    if (is_natural(nest, base) && is_below(nest, base, outer.divisor))
        return size_of(0);
    if (index_as_modular(base, &inner) && is_count(outer.divisor) &&
        size_known_multiple(inner.modulus, outer.divisor))
        return index_modular(inner.base, size_mul(inner.divisor, outer.divisor),
                             size_floor_div(inner.modulus, outer.divisor));
    return size_floor_div(base, outer.divisor);
}

/* A term as scale * ModularIndexing(...), which is one digit of its base in some radix. */
typedef struct {
    Size whole, scale;
    bool is_digit;
    Division digit;
} Term;

static Term read_term(const Monomial *monomial)
{
    Term term = {term_size(monomial, -1)};
    for (int i = 0; i < monomial->degree && !term.is_digit; i++) {
        term.is_digit = index_as_modular(size_of_expr(monomial->atoms[i]), &term.digit);
        if (term.is_digit)
            term.scale = term_size(monomial, i);
    }
    return term;
}

/* Whether `high` is the digit above `low`, or with `is_top` all that is above it; and their sum. */
static bool join_terms(const Term *low, const Term *high, bool is_top, Size *sum)
{
    Division own = low->digit, above = {own.base, size_mul(own.divisor, own.modulus)};
    Size scale = size_mul(low->scale, own.modulus);
    if (is_top) {
        *sum = size_mul(low->scale, size_floor_div(own.base, own.divisor));
        return size_same(high->whole, size_mul(scale, size_floor_div(above.base, above.divisor)));
    }
    if (!high->is_digit || !size_same(high->scale, scale))
        return false;
    division_reduce(&above);
    *sum = size_mul(low->scale, index_modular(own.base, own.divisor,
                                              size_mul(own.modulus, high->digit.modulus)));
    return size_same(high->digit.base, above.base) && size_same(high->digit.divisor, above.divisor);
}

/* Undoes one cut that a reshape made: x % 4 + 4*(x // 4) is x. */
static bool join_once(Size *index)
{
    Polynomial polynomial = index_terms(*index);
    Term terms[MONOMIAL_LIMIT];
    for (int i = 0; i < polynomial.count; i++)
        terms[i] = read_term(&polynomial.terms[i]);
    for (int is_top = 0; is_top < 2; is_top++) {
        for (const Term *low = terms; low < terms + polynomial.count; low++) {
            for (const Term *high = terms; low->is_digit && high < terms + polynomial.count;
                 high++) {
                Size sum;
                if (high != low && join_terms(low, high, is_top, &sum)) {
                    *index = size_add(size_sub(*index, size_add(low->whole, high->whole)), sum);
                    return true;
                }
            }
        }
    }
    return false;
}

static bool divides_variables(const SizeExpr *expr)
{
    return expr->marks && expr->op != EXPR_SYMBOL &&
           (expr->is_atom || divides_variables(expr->right) || divides_variables(expr->left));
}

Size index_simplify(Size index, SizeList ranges)
{
    while (index.expr && divides_variables(index.expr)) {
        Nest nest = {ranges, ++index_scope_of(index.expr)->walk_count};
        while (join_once(&index))
            continue;
        Size joined = index;
        index = index_rewrite(index, (IndexRewriter){UINT64_MAX, simplify_modular, &nest});
        index = index_rewrite(index, (IndexRewriter){UINT64_MAX, simplify_quotient, &nest});
        if (size_same(index, joined))
            break;
    }
    return index;
}

/* With each atom counted from its least value, a sum with no negative term is never negative. */
static bool is_never_negative(Size size)
{
    if (size.value < 0 || size_bounds(size).low >= 0)
        return size.value >= 0;
    Polynomial sum = index_terms(size);
    Size shifted = size_of(0);
    for (const Monomial *term = sum.terms; term < sum.terms + sum.count; term++) {
        Size product = size_of(term->coefficient);
        for (int i = 0; i < term->degree; i++) {
            double least = term->atoms[i]->range.low;
            if (!isfinite(least))
                return false;
            product =
                size_mul(product, size_add(size_of_expr(term->atoms[i]), size_of((int64_t)least)));
        }
        shifted = size_add(shifted, product);
    }
    sum = index_terms(shifted);
    bool is_natural = true;
    for (int i = 0; i < sum.count; i++)
        is_natural &= sum.terms[i].coefficient > 0;
    return is_natural;
}

bool size_known_le(Size a, Size b)
{
    return is_never_negative(size_sub(b, a));
}

bool size_known_lt(Size a, Size b)
{
    return size_known_le(size_add(a, size_of(1)), b);
}
