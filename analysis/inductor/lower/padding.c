/* Which nodes object to padded strides: those that feed a convolution, and those that the user
 * sees. */
#include "analysis/inductor/lower/internal.h"

static bool is_among(const char *op, const char *const *names, int count)
{
    for (int i = 0; i < count; i++) {
        if (strncmp(op, "aten::", 6) == 0 && strcmp(op + 6, names[i]) == 0)
            return true;
    }
    return false;
}

/* Padding helps a reduction more than it hurts what follows. */
static bool likes_padding(const char *op)
{
    static const char *const names[] = {"var_mean", "sum",    "mean",   "prod",
                                        "any",      "amin",   "amax",   "min",
                                        "max",      "argmin", "argmax", "scatter_reduce"};
    return is_among(op, names, COUNT_OF(names));
}

static bool needs_exact_strides(const char *op)
{
    static const char *const names[] = {"convolution", "convolution_backward", "_scaled_mm",
                                        "_scaled_mm_v2"};
    return is_among(op, names, COUNT_OF(names));
}

static void object_at(Lowerer *l, ValueId value)
{
    NodeId node = value_node(l->graph, value);
    if (!fx_is_getitem(l->graph, value) && !likes_padding(node_op_name(l->graph, node)))
        l->traits[node].dislikes_padding = true;
}

void padding_plan(Lowerer *l)
{
    const Graph *graph = l->graph;
    bool *is_seen = NEW(bool, graph->values.count);
    FOR_EACH_INPUT (value, graph, block_tail(graph, graph->root))
        is_seen[value] = l->is_returned[value];
    FOR_EACH_NODE_REVERSED (node, graph, graph->root) {
        const char *op = node_op_name(graph, node);
        NodeTraits *traits = &l->traits[node];
        traits->dislikes_padding |= needs_exact_strides(op);
        FOR_EACH_INPUT (value, graph, node) {
            if (traits->dislikes_padding)
                object_at(l, value);
        }
        /* An output's objection is its own, and does not spread to what it is computed from. */
        FOR_EACH_OUTPUT (value, graph, node) {
            if (is_seen[value])
                object_at(l, value);
            if (is_seen[value] && graph_node(graph, node)->op->flags & OP_VIEW &&
                node_input_count(graph, node))
                is_seen[node_input(graph, node, 0)] = true;
        }
    }
    free(is_seen);
}
