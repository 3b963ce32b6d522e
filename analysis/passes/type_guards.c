/* A kernel is compiled for exact types, so each group runs only where a prim::TypeCheck passes.
 * A region is differentiated for the inputs that needed a gradient, and has a check of just that.
 */
#include "analysis/compile/compilation.h"
#include "analysis/fusion/guarded.h"
#include "analysis/graph/edit.h"

static void visit(Graph *graph, NodeId group, void *state)
{
    (void)state;
    if (!node_subgraph(graph, group) || group_guard(graph, group))
        return;
    if (node_kind(graph, group) == PRIM_TENSOR_EXPR_GROUP ||
        node_kind(graph, group) == PRIM_FUSION_GROUP)
        group_guard_by_types(graph, group, PRIM_TYPE_CHECK);
    else if (node_kind(graph, group) == PRIM_DIFFERENTIABLE_GRAPH)
        group_guard_by_types(graph, group, PRIM_REQUIRES_GRAD_CHECK);
}

bool pass_type_guards(Compilation *compilation)
{
    rewrite_each(compilation->graph, compilation->graph->root, visit, NULL);
    return true;
}
