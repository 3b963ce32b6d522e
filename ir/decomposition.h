/* Decompositions: an operator said with others, over the names of its arguments.
 *
 *     halves(x) = unflatten(x, -1, [2, -1]); y = halves(self); bias == None ? y : y + bias
 *
 * Any steps come first, each ended by `;`. One names a value, defines a helper, or is a check. Then
 * come the results, with commas between. The operators are a formula's `+ - * / & |`, comparisons
 * and `?:`, on tensors and numbers alike, with Python's `//` and `%` and its subscripts of lists.
 * A call is of a helper, or else of an operator of the
 * table, whose defaults may be left out. The other words are None, True, False, INFINITY, the
 * dtypes as graphs name them, and:
 *
 *     require(condition, 'why not')   refuses the call; reals(x) does so unless x is floating
 *     known(x)                        whether x is settled
 *     is_tensor(x)                    whether it is that, and not a number
 *     each(x, list, x + 1)            the list of those, for a list whose items can be seen
 *     range(0, dim(x))                Python's, for bounds that are settled
 *     var_mean(x)[1]                  a later result of a call; without the subscript, the first
 *     scan(i, n, s, first, s * x)     the stack of n tensors, each made of i and the one before
 *     iterate(i, n, s, first, s * x)  the last of those alone
 *     from_front(d, x)                a dimension of x, as one that is not negative
 *     wide(x), narrowed(y, x)         x as a Float if it is a 16-bit real; and y back in that dtype
 *
 * What the node's constants settle is worked out at once, and so are dim, dtype, is_cuda,
 * is_floating_point and is_complex of its arguments. Any other choice becomes a branch. So a
 * decomposition serves all sizes, and is best written without asking for one: that keeps the tensor
 * in memory. A list or a recursion that does not settle leaves the operator whole. */
#pragma once

#include "ir/build.h"

typedef struct {
    const Overload *overload; /* of the builder's origin */
    bool trusts_types;        /* its tensors will have the dtypes, ranks and devices declared */
} Decomposed;

/* Builds the values that are to stand for the origin's results, and gives their number. It
 * may give none, and has then built nothing. */
int decomposition_build(Builder builder, Decomposed call, const char *text,
                        ValueId results[RESULT_LIMIT]);
/* The same for any way of building them. */
typedef int Expansion(Builder builder, const Overload *overload, ValueId results[RESULT_LIMIT]);
Expansion decomposition_of_row; /* which trusts the types */
/* The answer to a question about a tensor's dtype, rank or device, if its type has it. */
Datum type_property(Property property, const TensorType *type);
/* Whether a condition in that language is settled for the node, and true. NULL always is. */
bool decomposition_holds(const Graph *graph, NodeId node, const char *condition);

/* A decomposition can also be traced for one call. Everything is then settled, tensors and their
 * sizes too, so no choice becomes a branch. The tracer makes each call, and records what it will.
 */
typedef struct Tracer {
    Context *context;
    /* Several results are a list. Unknown if the call cannot be made. */
    Datum (*call)(struct Tracer *tracer, const char *name, const Datum *arguments, int count);
} Tracer;

typedef struct {
    const char *name; /* interned */
    Datum datum;
} NamedDatum;

/* Gives its result or the list of them, any of which may be unknown. */
Datum decomposition_trace(Tracer *tracer, const char *text, const NamedDatum *arguments, int count);
