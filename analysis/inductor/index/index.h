/* Indices, as Inductor writes and simplifies them.
 *
 * An index is a Size whose symbols may also be loop variables, or values loaded from memory. So
 * size_add, size_sub and size_mul build one, and size_same compares two. Two accesses fuse only if
 * they are spelled alike, so an index must be simplified just as far as Inductor takes it, and no
 * further. For that, size_floor_div and size_mod follow Inductor's rules within an IndexScope.
 *
 * Variables are positional. Every loop nest calls its outermost variable d0, so a list of sizes is
 * all that it takes to say what they range over. A Size's `value` is its hint with every variable
 * at zero; the questions of ir/size.h go by that, as Inductor's guards do, and are for sizes only.
 */
#pragma once

#include "ir/size.h"

/* Not changed once it is made, so copies share their items. */
typedef struct {
    const Size *items;
    int count;
} SizeList;

/* What a walk over an index found at an atom, which views of views share many times over. */
typedef struct {
    int64_t rewritten_in, bounded_in; /* the walks that the two hold for */
    Size rewritten;
    SizeRange bounds;
} IndexVisit;

/* Zeroed, it is ready. It may not move once it is used, and owns all that is made with it. */
typedef struct {
    SizeScope sizes;
    VEC(Size) variables, indirects;
    VEC(IndexVisit) visits; /* by an expression's id */
    int64_t walk_count;
} IndexScope;

void index_scope_free(IndexScope *scope);

SizeList size_list_copy(IndexScope *scope, const Size *items, int count);
SizeList size_list_join(IndexScope *scope, SizeList first, SizeList second);
bool size_list_same(SizeList a, SizeList b);
Size size_list_product(SizeList sizes);

static inline SizeList size_list_slice(SizeList list, int start, int end)
{
    return end > start ? (SizeList){list.items + start, end - start} : (SizeList){0};
}

/* Symbols. */

/* A size that is not known when compiling, such as s77. Each call makes a new one. */
Size index_size_symbol(IndexScope *scope, const char *name, int64_t hint, SizeRange range);
Size index_variable(IndexScope *scope, int position);
SizeList index_variables(IndexScope *scope, int first, int count);
/* A variable for each size, counted on from `*next`, but 0 for a size of 1. */
SizeList index_variables_squeezed(IndexScope *scope, SizeList sizes, int *next);
/* The value that a loop body's `number`th indirect access has loaded. */
Size index_indirect(IndexScope *scope, int number);

bool index_uses(Size index, int position);
bool index_has_variables(Size index); /* loop variables, or loaded values */
bool index_is_indirect(Size index);
int index_as_variable(Size index);  /* its position if it is a bare loop variable, or -1 */
int index_symbol_count(Size index); /* distinct ones of every kind: sympy's free_symbols */

/* Arithmetic. */

Size index_floor_div(Size base, Size divisor);             /* FloorDiv */
Size index_modular(Size base, Size divisor, Size modulus); /* base // divisor % modulus */
/* The same number, but never multiplied out nor taken for the plain one: Identity. */
Size index_identity(Size index);
Size index_without_identities(Size index);
Size index_dot(SizeList indices, SizeList strides);
/* The place of an element in row-major order, and back. */
Size index_flatten(SizeList indices, SizeList sizes);
SizeList index_unflatten(IndexScope *scope, Size flat, SizeList sizes);

/* Puts values.items[i] for variable i, all at once. Later variables stay. */
Size index_substitute(Size index, SizeList values);
/* The same for loaded values. */
Size index_substitute_indirect(Size index, SizeList values);
/* What is left of it when variable i is below ranges.items[i]: simplify_with_ranges. */
Size index_simplify(Size index, SizeList ranges);

/* Strides. */

/* How far the index moves when one variable goes from 0 to 1, the others being 0: stride_vars. */
Size index_stride(Size index, int position);
/* Of variables 0 to count - 1, as numbers. Loaded values count as 0. */
void index_stride_hints(Size index, int count, int64_t *strides);
Size index_offset(Size index); /* with every loop variable at 0 */

/* What holds for every value of the symbols: statically_known_*. For equality, size_same. */

bool size_known_le(Size a, Size b);
bool size_known_lt(Size a, Size b);
bool size_known_multiple(Size size, Size divisor);

/* The number that heuristics go by: optimization_hint. */
static inline int64_t size_hint(Size size)
{
    return size.value;
}

/* As Inductor's logs have it: 64*d0 + ModularIndexing(d1, 8, 4) + tmp0. */
void index_print(Size index, Buffer *out);
