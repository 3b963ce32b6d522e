/* The operators for which TorchScript has a symbolic gradient, and what each asks of the forward
 * pass. */
#pragma once

#include "ir/build.h"

/* The tensors that the backward pass needs. */
typedef enum {
    SAVES_0 = 1 << 0, /* these three are inputs, by their place */
    SAVES_1 = 1 << 1,
    SAVES_2 = 1 << 2,
    SAVES_SELF_IF_PAIRED = 1 << 3, /* input 0, unless input 1 is a number */
    SAVES_RESULT = 1 << 4,
} Saves;

typedef struct {
    const char *name; /* in aten */
    Saves saves;
    /* The overloads that have it: a letter an input, T for a tensor, D for a device, L for a list,
     * n for what is none of these, and . for any. Forms are split by spaces. NULL stands for all.
     */
    const char *forms;
    /* An operator to run instead, whose further results are saved; or NULL. */
    const char *stand_in;
    const char *stand_in_results; /* T for a tensor, n for an int */
    bool drops_last_input;
} Gradient;

const Gradient *node_gradient(const Graph *graph, NodeId node); /* or NULL */
bool node_is_differentiable(const Graph *graph, NodeId node);
/* The operator that this one would be a stand-in for, or NULL. */
const Operator *gradient_stood_in_for(Context *context, const Operator *op);
