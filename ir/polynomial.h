/* The normal form of a size: a sum of products of atoms, which are symbols, quotients, remainders,
 * minima and maxima. size.c interns it as a chain of operations, so that whoever evaluates or
 * prints a size needs to know only those. */
#pragma once

#include "ir/size.h"

/* An operation whose result would pass these stays as it is, an atom, so that none is slow. */
enum { DEGREE_LIMIT = 8, MONOMIAL_LIMIT = 16 };

typedef struct {
    int64_t coefficient;
    int degree;
    const SizeExpr *atoms[DEGREE_LIMIT]; /* by id */
} Monomial;

/* Zeroed, it is 0. */
typedef struct {
    bool is_too_large;
    int count;
    Monomial terms[MONOMIAL_LIMIT]; /* by falling degree, and then by their atoms */
} Polynomial;

/* Adds factor * expr, multiplied out. */
void polynomial_add(Polynomial *sum, Monomial factor, const SizeExpr *expr);
/* Takes out of `rest` the multiples of the divisor that show in its terms, and says how many. */
Polynomial polynomial_divide(Polynomial *rest, const SizeExpr *divisor);
Size polynomial_intern(SizeScope *scope, const Polynomial *sum);
/* The operation as it stands, which the normal form will not open. */
Size size_atom(SizeOp op, const SizeExpr *a, const SizeExpr *b);

static inline Polynomial polynomial_of(const SizeExpr *expr)
{
    Polynomial sum = {0};
    polynomial_add(&sum, (Monomial){1}, expr);
    return sum;
}
