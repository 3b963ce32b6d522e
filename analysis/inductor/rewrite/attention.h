/* Attention that was written out by hand, as two products with a softmax between them.
 *
 * The pass sfdp-patterns makes one call of it where Inductor would. Where Inductor would not, it
 * leaves a remark on the second product, whose verdict says why. The first origin of that node is
 * the user's last matmul. */
#pragma once

#include "analysis/compile/compilation.h"

/* The arguments of a scaled_dot_product_attention that gives the same result. They are values of
 * the graph as the pass sees it: node_first_origin leads from their nodes to the user's. */
typedef struct {
    ValueId query, key, value, result;
    bool key_is_transposed; /* its last two dimensions are still to be swapped back */
    ValueId bias;           /* a mask that is added to the scores, or none */
    ValueId mask;           /* a Bool one, or none */
    bool mask_hides;        /* where it is true, as masked_fill's does: the call wants ~mask */
    double scale;
} HandAttention;

/* Whether the remark is such a refusal. */
bool remark_refuses_attention(const Compilation *compilation, const Remark *remark);

/* To try the advice: begin the same job again, advance it to the remarks' `step`, call this with
 * their nodes, and advance it to the end. `first` describes the first of them. False if some cannot
 * be said with that call, as when the weights are wanted too; the compilation is then of no use. */
bool attention_call_instead(Compilation *compilation, const IdList *products, HandAttention *first);
