/* On a GPU, the maximum of a row and the sum of its shifted exponentials become one reduction. */
#include "analysis/inductor/rewrite/rewriter.h"

/* The first user of `value` that fits a pattern about it and `other`. */
static ValueId user_like(const Graph *graph, ValueId value, const char *pattern, ValueId other)
{
    NodeId first = 0;
    FOR_EACH_USE (use, graph, value) {
        NodeId user = use_user(graph, use);
        if (node_matches(graph, user, pattern, &value, &other) &&
            (!first || node_is_before(graph, user, first)))
            first = user;
    }
    return first ? node_output(graph, first, 0) : 0;
}

static void visit(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    ValueId x = 0, dims = 0, maximum = node_output(graph, node, 0);
    if (!r->config.online_softmax || !node_matches(graph, node, "amax(%, %, 1)", &x, &dims) ||
        !rewriter_is_on_gpu(r, x))
        return;
    ValueId shifted = user_like(graph, x, "sub(%, %, 1)", maximum);
    ValueId powers = shifted ? user_like(graph, shifted, "exp(%)", 0) : 0;
    ValueId sum = powers ? user_like(graph, powers, "sum(%, _, 1)", 0) : 0;
    int dim = sum ? rewriter_dim(r, dims, x) : -1;
    if (dim < 0 || dim != rewriter_dim(r, node_input(graph, value_node(graph, sum), 1), x) ||
        rewriter_tensor(r, sum)->dtype != rewriter_tensor(r, x)->dtype)
        return;

    Datum written = rewriter_datum(r, dims);
    ValueId new_maximum =
        EMIT(r, "prims::prepare_softmax_online", x,
             emit_constant(r, written.kind == DATUM_LIST ? written.list->items[0] : written));
    NodeId both = value_node(graph, new_maximum);
    r->builder.origin = value_node(graph, shifted);
    ValueId new_shifted = EMIT(r, "sub", x, new_maximum);
    r->builder.origin = value_node(graph, powers);
    ValueId new_powers = EMIT(r, "exp", new_shifted);
    compilation_report(r->compilation, node, "one pass finds it, and the sum of the softmax too");
    rewriter_replace(r, maximum, new_maximum, NULL);
    rewriter_replace(r, shifted, new_shifted, NULL);
    rewriter_replace(r, powers, new_powers, NULL);
    rewriter_replace(r, sum, node_output(graph, both, 1), NULL);
}

bool pass_online_softmax(Compilation *compilation)
{
    return rewrite_patterns(compilation, visit);
}
