/* On a GPU a tensor is cast to a dtype once: a later cast of it is the first, and a later cast of a
 * view of it is that view of the first. Inductor merges no other equal operators in such a graph.
 */
#include "analysis/inductor/rewrite/rewriter.h"

typedef struct {
    Map casts; /* by input and dtype */
    bool *is_returned;
} Casts;

static MapEntry *cast_of(Casts *pass, ValueId input, Dtype dtype)
{
    int32_t key[] = {input, (int32_t)dtype};
    return map_insert(&pass->casts, key, sizeof key);
}

static bool can_follow_cast(const Graph *graph, NodeId view)
{
    return node_is_op(graph, view, "permute") || node_is_op(graph, view, "select") ||
           node_is_op(graph, view, "slice") || node_is_op(graph, view, "unsqueeze") ||
           (node_matches(graph, view, "squeeze(_, _)") &&
            value_type(graph, node_input(graph, view, 1))->kind == TYPE_INT);
}

static bool reuse(Rewriter *r, ValueId cast, ValueId earlier, NodeId view)
{
    const Casts *pass = r->state;
    if (!earlier || !node_block(r->graph, value_node(r->graph, earlier)) ||
        (pass->is_returned[cast] && pass->is_returned[earlier]))
        return false;
    ValueId same = view ? emit_again(r, view, earlier) : earlier;
    if (pass->is_returned[cast] && !rewriter_same_layout(r, cast, same)) {
        rewriter_discard(r, value_node(r->graph, same));
        return false;
    }
    rewriter_replace(r, cast, same, "the same tensor has been cast to this dtype already");
    return true;
}

static void visit(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    ValueId input = 0;
    if (!node_matches(graph, node, "convert_element_type(%)", &input) ||
        !rewriter_is_on_gpu(r, input))
        return;
    ValueId cast = node_output(graph, node, 0);
    Dtype dtype = rewriter_tensor(r, cast)->dtype;
    NodeId view = value_node(graph, input);
    if (can_follow_cast(graph, view) &&
        reuse(r, cast, (ValueId)cast_of(r->state, node_input(graph, view, 0), dtype)->number, view))
        return;
    ValueId earlier = (ValueId)cast_of(r->state, input, dtype)->number;
    if (!reuse(r, cast, earlier, 0) && !earlier)
        cast_of(r->state, input, dtype)->number = cast;
}

bool pass_reuse_casts(Compilation *compilation)
{
    Rewriter r;
    Casts pass = {.is_returned = graph_returned_bases(compilation->graph)};
    rewriter_begin(&r, compilation);
    r.state = &pass;
    if (r.config.reuses_casts && r.config.pattern_matcher)
        rewriter_walk(&r, visit);
    map_free(&pass.casts);
    free(pass.is_returned);
    return rewriter_end(&r);
}
