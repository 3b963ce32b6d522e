/* Inductor compiles the bodies of cond, while_loop and their kin as graphs of their own, and fuses
 * nothing across their edges. So each becomes one opaque call, on the values that it takes in. */
#include "analysis/compile/compilation.h"
#include "ir/build.h"

static void take_outer_values(Graph *graph, NodeId call, NodeId region, NodeId node, Map *taken)
{
    FOR_EACH_INPUT (input, graph, node) {
        NodeId maker = value_node(graph, input);
        if (node_ancestor_in(graph, maker, graph->root) != region &&
            !map_insert(taken, &input, sizeof input)->number++)
            node_add_input(graph, call, input);
    }
    FOR_EACH_BLOCK (block, graph, node) {
        for (NodeId inner = block_head(graph, block); inner; inner = node_next(graph, inner))
            take_outer_values(graph, call, region, inner, taken);
    }
}

bool pass_seal_regions(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    Context *context = graph->context;
    FOR_EACH_NODE (region, graph, graph->root) {
        const char *name = node_string_attribute(graph, region, "region");
        if (!name)
            continue;
        const char *op = context_printf(context, "higher_order::%s", name);
        NodeId call = node_new(graph, operator_named(context, op), region, region);
        Map taken = {0};
        take_outer_values(graph, call, region, region, &taken);
        map_free(&taken);
        FOR_EACH_OUTPUT (output, graph, region) {
            ValueId stand_in = node_add_output(graph, call, value_type(graph, output));
            value_swap_definitions(graph, output, stand_in);
        }
        node_remove(graph, region);
        context_note(context, &compilation->notes,
                     "the kernels inside %s are not predicted, since it is compiled apart", name);
    }
    return true;
}
