/* Inlining leaves tuples that are built only to be taken apart. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"

static void visit(Graph *graph, NodeId node, void *state)
{
    (void)state;
    OpKind kind = node_kind(graph, node);
    if (kind != PRIM_TUPLE_UNPACK && kind != PRIM_TUPLE_INDEX)
        return;
    NodeId tuple = value_made_by(graph, node_input(graph, node, 0), PRIM_TUPLE_CONSTRUCT);
    int index = 0;
    if (kind == PRIM_TUPLE_UNPACK)
        unpack_forward(graph, node, tuple);
    else if (tuple && node_input_count(graph, node) == 2 && node_output_count(graph, node) == 1 &&
             value_constant_index(graph, node_input(graph, node, 1), node_input_count(graph, tuple),
                                  &index))
        node_replace(graph, node, node_input(graph, tuple, index));
}

bool pass_lower_tuples(Compilation *compilation)
{
    rewrite_each(compilation->graph, compilation->graph->root, visit, NULL);
    return true;
}
