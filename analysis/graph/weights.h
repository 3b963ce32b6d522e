/* Weights: the tensors that are the same in every call, and what can be computed from them alone.
 */
#pragma once

#include "ir/graph.h"

/* A state is none. */
static inline bool input_is_weight(const Graph *graph, ValueId input)
{
    const Value *value = graph_value(graph, input);
    return value->is_weight && !value->is_state && value_is_tensor(graph, input);
}

/* By value, for the caller to free: whether it hangs on nothing but weights and constants. */
bool *weights_find(const Graph *graph);

/* Whether the freeze pass has marked it to run once, and not in every call. */
static inline bool node_is_frozen(const Graph *graph, NodeId node)
{
    return node_int_attribute(graph, node, "frozen", 0);
}
