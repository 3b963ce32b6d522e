/* How the interpreter computes each kind of operator. */
#pragma once

#include "analysis/eval/eval.h"
#include "ir/form.h"

/* Writes the elements of `result`, for the node that the evaluator has just run. Any further
 * outputs have their bytes too, and filler_output finds them. */
typedef bool Filler(Evaluator *evaluator, const Tensor *result);

/* NULL if there is none. */
Filler *filler_find(const Overload *overload);
/* Fails at the evaluator's node. */
bool filler_fail(const Evaluator *evaluator, const char *cause);
/* An output of the evaluator's node, or NULL if it has fewer. */
const Tensor *filler_output(const Evaluator *evaluator, int index);

typedef struct {
    const char *name; /* without the namespace */
    Filler *fill;
} NamedFiller;

/* The entry of `table` for the overload's operator, or NULL. */
Filler *filler_named(const Overload *overload, const NamedFiller *table, int count);

/* Each of these answers for the file that it is named after. */
Filler *filler_find_along(const Overload *overload);
Filler *filler_find_attention(const Overload *overload);
Filler *filler_find_factory(const Overload *overload);
Filler *filler_find_gather(const Overload *overload);
Filler *filler_find_index(const Overload *overload);
Filler *filler_find_loss(const Overload *overload);
Filler *filler_find_network(const Overload *overload);
Filler *filler_find_product(const Overload *overload);
Filler *filler_find_recurrent(const Overload *overload);
Filler *filler_find_reduce(const Overload *overload);
Filler *filler_find_resize(const Overload *overload);
Filler *filler_find_sample(const Overload *overload);
Filler *filler_find_scatter(const Overload *overload);
Filler *filler_find_search(const Overload *overload);
Filler *filler_find_window(const Overload *overload);
