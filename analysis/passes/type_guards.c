/* A kernel is compiled for exact types, so each group runs only where a prim::TypeCheck passes. */
#include "analysis/compilation.h"
#include "analysis/fusion/guarded.h"
#include "analysis/passes/shared.h"

static void visit(Graph *graph, NodeId group, void *state)
{
    (void)state;
    if (node_kind(graph, group) == PRIM_TENSOR_EXPR_GROUP && node_subgraph(graph, group) &&
        !group_guard(graph, group))
        group_guard_by_types(graph, group, PRIM_TYPE_CHECK);
}

bool pass_type_guards(Compilation *compilation)
{
    rewrite_each(compilation->graph, compilation->graph->root, visit, NULL);
    return true;
}
