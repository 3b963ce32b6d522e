/* addmm becomes mm and add, so that the add can fuse with what follows. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"

static void visit(Graph *graph, NodeId node, void *state)
{
    (void)state;
    if (node_kind(graph, node) != ATEN_ADDMM || node_input_count(graph, node) != 5 ||
        node_output_count(graph, node) != 1 ||
        !value_is_number(graph, node_input(graph, node, 3), 1) ||
        !value_is_number(graph, node_input(graph, node, 4), 1))
        return;
    Builder builder = builder_before(graph, node);
    const Type *tensor = type_basic(graph->context, TYPE_TENSOR);
    ValueId product =
        BUILD(builder, "aten::mm", tensor, node_input(graph, node, 1), node_input(graph, node, 2));
    ValueId one = build_int(builder, 1);
    ValueId sum = BUILD(builder, "aten::add", tensor, node_input(graph, node, 0), product, one);
    value_swap_definitions(graph, sum, node_output(graph, node, 0));
    node_remove(graph, node);
}

bool pass_decompose(Compilation *compilation)
{
    rewrite_each(compilation->graph, compilation->graph->root, visit, NULL);
    return true;
}
