#include "ir/polynomial.h"

static int compare(const Monomial *a, const Monomial *b)
{
    int order = b->degree - a->degree;
    for (int i = 0; !order && i < a->degree; i++)
        order = a->atoms[i]->id - b->atoms[i]->id;
    return order;
}

static void add_term(Polynomial *sum, Monomial term)
{
    Monomial *at = sum->terms, *end = at + sum->count;
    while (at < end && compare(at, &term) < 0)
        at++;
    if (at < end && compare(at, &term) == 0) {
        term.coefficient = size_compute(EXPR_ADD, term.coefficient, at->coefficient);
        memmove(at, at + 1, sizeof term * (size_t)(--end - at));
        sum->count--;
    }
    if (!term.coefficient || (sum->is_too_large |= sum->count == MONOMIAL_LIMIT))
        return;
    memmove(at + 1, at, sizeof term * (size_t)(end - at));
    *at = term;
    sum->count++;
}

static Monomial scaled(Monomial term, int64_t scale)
{
    term.coefficient = size_compute(EXPR_MUL, term.coefficient, scale);
    return term;
}

static Monomial with_atom(Monomial term, const SizeExpr *atom)
{
    int at = term.degree++;
    for (; at > 0 && term.atoms[at - 1]->id > atom->id; at--)
        term.atoms[at] = term.atoms[at - 1];
    term.atoms[at] = atom;
    return term;
}

void polynomial_add(Polynomial *sum, Monomial factor, const SizeExpr *expr)
{
    sum->is_too_large |= expr->is_atom && factor.degree == DEGREE_LIMIT;
    if (sum->is_too_large)
        return;
    if (expr->is_atom || expr->op == EXPR_CONSTANT) {
        add_term(sum, expr->is_atom ? with_atom(factor, expr) : scaled(factor, expr->value));
    } else if (expr->op == EXPR_MUL) {
        Polynomial left = {0};
        polynomial_add(&left, factor, expr->left);
        sum->is_too_large |= left.is_too_large;
        for (int i = 0; i < left.count; i++)
            polynomial_add(sum, left.terms[i], expr->right);
    } else {
        polynomial_add(sum, factor, expr->left);
        polynomial_add(sum, scaled(factor, expr->op == EXPR_SUB ? -1 : 1), expr->right);
    }
}

/* Zero unless it is exact, but that a number by a number is rounded down. */
static Monomial divided(const Monomial *term, const Monomial *by)
{
    Monomial part = {size_compute(EXPR_FLOOR_DIV, term->coefficient, by->coefficient)};
    int cancelled = 0;
    for (int i = 0; i < term->degree; i++) {
        if (cancelled < by->degree && term->atoms[i] == by->atoms[cancelled])
            cancelled++;
        else
            part.atoms[part.degree++] = term->atoms[i];
    }
    bool is_exact = !term->degree || !size_compute(EXPR_MOD, term->coefficient, by->coefficient);
    return is_exact && cancelled == by->degree ? part : (Monomial){0};
}

/* Long division. Taking a multiple out changes no earlier term. */
Polynomial polynomial_divide(Polynomial *rest, const SizeExpr *divisor)
{
    Polynomial by = polynomial_of(divisor), left = *rest, quotient = {0};
    for (int i = 0; i < left.count && !left.is_too_large && !quotient.is_too_large;) {
        Monomial part = divided(&left.terms[i], by.terms);
        i += !part.coefficient;
        add_term(&quotient, part);
        polynomial_add(&left, scaled(part, -1), divisor);
    }
    /* Unless a sum goes in exactly, what is left is no simpler. */
    if (left.is_too_large || quotient.is_too_large || (by.count > 1 && left.count))
        return (Polynomial){0};
    *rest = left;
    return quotient;
}
