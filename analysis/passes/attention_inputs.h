/* The second half of fuse-attention. */
#pragma once

#include "analysis/compile/compilation.h"

typedef struct {
    Compilation *compilation;
    bool has_writes; /* to tensors, anywhere in the graph */
} AttentionPass;

/* Of the operator that gives the value, unless that writes; and its first input. */
static inline Rule rule_of(const Graph *graph, ValueId value)
{
    const Overload *overload = node_overload(graph, value_node(graph, value));
    return overload && overload->written < 0 ? overload->row->rule : RULE_COUNT;
}

static inline ValueId source_of(const Graph *graph, ValueId value)
{
    return node_input(graph, value_node(graph, value), 0);
}

/* Removes what gives the value, and so on back along first inputs, as far as one that has a use.
 * The attention must use one of those. */
void attention_remove_unused(Graph *graph, ValueId value);
/* Whether `later` would find in any tensor what `earlier` does. */
bool attention_may_read_late(const AttentionPass *pass, NodeId earlier, NodeId later);
/* Has a scaled_dot_product_attention take its keys and values from before they were copied. */
void attention_spare_copies(const AttentionPass *pass, NodeId attention);
