/* What the files of the index arithmetic share. */
#pragma once

#include "analysis/inductor/index/index.h"
#include "ir/polynomial.h"

/* A variable is marked with the bit of its position. The last of those serves all that follow. */
enum { LAST_MARKED_POSITION = 62 };
#define INDIRECT_MARK (UINT64_C(1) << 63)

static inline uint64_t position_mark(unsigned position)
{
    return UINT64_C(1) << MIN(position, LAST_MARKED_POSITION);
}

static inline uint64_t index_marks(Size index)
{
    return index.expr ? index.expr->marks : 0;
}

/* Of an expression that has a mark, and so was made in an IndexScope. */
static inline IndexScope *index_scope_of(const SizeExpr *expr)
{
    return (IndexScope *)expr->scope;
}

static inline Polynomial index_terms(Size index)
{
    return polynomial_of(index.expr ? index.expr : &(SizeExpr){.value = index.value});
}

/* The term, without its atom number `omitted` unless that is -1. */
Size term_size(const Monomial *term, int omitted);

/* FloorDiv(base, divisor), or ModularIndexing(base, divisor, modulus). The second is kept as the
 * remainder of a quotient, even by 1, which tells it from Python's %. */
typedef struct {
    Size base, divisor, modulus;
} Division;

bool index_as_quotient(Size index, Division *division);
bool index_as_modular(Size index, Division *division);
bool index_spell_atom(SizeOp op, Size a, Size b, Size *result); /* for SizeScope.spell */
/* A common divisor: the greatest, unless the two share only part of a sum. */
Size index_gcd(Size a, Size b);
void division_reduce(Division *division); /* cancels what its base and divisor share */

/* Builds an index again from the bottom up, where it has one of `marks`. */
typedef struct IndexRewriter {
    uint64_t marks;
    Size (*visit)(const struct IndexRewriter *rewriter, Size atom); /* whose operands are done */
    const void *state;
    int64_t walk;
} IndexRewriter;

Size index_rewrite(Size index, IndexRewriter rewriter);
IndexVisit *index_visit(const SizeExpr *expr); /* valid until the next call */
