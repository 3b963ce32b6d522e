/* Two views in a row that undo each other are removed, if nothing else uses the first. So is
 * one that changes only the strides of dimensions of size 1, which is no no-op to Inductor. */
#include "analysis/inductor/rewrite/rewriter.h"

static bool are_inverses(Datum first, Datum second)
{
    if (first.kind != DATUM_LIST || second.kind != DATUM_LIST)
        return false;
    int rank = first.list->count;
    for (int d = 0; d < rank && rank == second.list->count; d++) {
        int64_t from = second.list->items[d].integer.value;
        if (from < -rank || from >= rank ||
            first.list->items[(from + rank) % rank].integer.value != d)
            return false;
    }
    return rank == second.list->count;
}

static void visit(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    ValueId result = node_output(graph, node, 0), x = 0, first = 0, second = 0;
    bool undoes = false;
    if (node_matches(graph, node, "reshape(%)", &x) && rewriter_same_sizes(r, x, result)) {
        rewriter_replace(r, result, x, "it changes no size, and is removed");
        return;
    }
    x = 0;
    if (node_matches(graph, node, "reshape(reshape(%))", &x))
        undoes = rewriter_same_sizes(r, x, result);
    else if (node_matches(graph, node, "view(view*(%))", &x)) /* as another dtype, and back */
        undoes = rewriter_same_layout(r, x, result);
    else if (node_matches(graph, node, "permute(permute(%, %), %)", &x, &first, &second))
        undoes = are_inverses(rewriter_datum(r, first), rewriter_datum(r, second));
    if (undoes)
        rewriter_replace(r, result, x, "it undoes the view before it, and both are removed");
}

bool pass_view_pairs(Compilation *compilation)
{
    return compilation_is_past_joint_passes(compilation) || rewrite_patterns(compilation, visit);
}
