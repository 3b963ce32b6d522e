/* Old tracers recorded each broadcast as an expand, marked `implicit`. Operators need none. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"

static void visit(Graph *graph, NodeId node, void *state)
{
    (void)state;
    if (node_kind(graph, node) == ATEN_EXPAND && node_output_count(graph, node) == 1 &&
        node_input_count(graph, node) == 3 && value_is_number(graph, node_input(graph, node, 2), 1))
        node_replace(graph, node, node_input(graph, node, 0));
}

bool pass_remove_expands(Compilation *compilation)
{
    rewrite_each(compilation->graph, compilation->graph->root, visit, NULL);
    return true;
}
