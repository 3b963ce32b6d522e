/* view() fails on some layouts, and other passes change layouts. Where nothing is written,
 * reshape() means the same, and copies if it must. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/alias.h"
#include "ir/work.h"

bool pass_relax_views(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    Aliases aliases;
    aliases_analyse(&aliases, graph, compilation_alias_view(compilation));
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        const Overload *overload = node_overload(graph, node);
        if (overload && overload->row->rule == RULE_VIEW && !alias_touches_written(&aliases, node))
            graph_node(graph, node)->op = operator_named(
                graph->context,
                node_argument(graph, node, "other") ? "aten::reshape_as" : "aten::reshape");
    }
    aliases_free(&aliases);
    return true;
}
