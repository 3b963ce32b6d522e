/* How the interpreter computes each kind of operator. */
#pragma once

#include "analysis/eval/eval.h"
#include "ir/work.h"

/* Writes the elements of `result`, for the node that the evaluator has just run. Any further
 * outputs have their bytes too, and reference_output finds them. */
typedef bool ReferenceKernel(Evaluator *evaluator, const Tensor *result);

/* NULL if there is none. */
ReferenceKernel *reference_find(const Overload *overload);
/* Fails at the evaluator's node. */
bool reference_fail(const Evaluator *evaluator, const char *cause);
/* An output of the evaluator's node, or NULL if it has fewer. */
const Tensor *reference_output(const Evaluator *evaluator, int index);

typedef struct {
    const char *name; /* without the namespace */
    ReferenceKernel *fill;
} NamedKernel;

/* The entry of `table` for the overload's operator, or NULL. */
ReferenceKernel *reference_named(const Overload *overload, const NamedKernel *table, int count);

/* Each of these answers for the file that it is named after. */
ReferenceKernel *reference_find_along(const Overload *overload);
ReferenceKernel *reference_find_attention(const Overload *overload);
ReferenceKernel *reference_find_factory(const Overload *overload);
ReferenceKernel *reference_find_gather(const Overload *overload);
ReferenceKernel *reference_find_index(const Overload *overload);
ReferenceKernel *reference_find_loss(const Overload *overload);
ReferenceKernel *reference_find_network(const Overload *overload);
ReferenceKernel *reference_find_product(const Overload *overload);
ReferenceKernel *reference_find_recurrent(const Overload *overload);
ReferenceKernel *reference_find_reduce(const Overload *overload);
ReferenceKernel *reference_find_resize(const Overload *overload);
ReferenceKernel *reference_find_sample(const Overload *overload);
ReferenceKernel *reference_find_scatter(const Overload *overload);
ReferenceKernel *reference_find_search(const Overload *overload);
ReferenceKernel *reference_find_window(const Overload *overload);
