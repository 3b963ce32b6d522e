/* `xs = []; xs.append(a); xs.append(b)` becomes `xs = [a, b]`, which lets a cat of it fuse. */
#include "analysis/compilation.h"
#include "analysis/effects.h"
#include "analysis/passes/shared.h"

/* The list is built later than it was, so nothing may have looked at it, or happened, since. */
static void absorb_appends(Graph *graph, BlockId block, bool *seen)
{
    NodeId last_effect = block_head(graph, block);
    FOR_EACH_NODE (node, graph, block) {
        bool appends = node_kind(graph, node) == ATEN_APPEND &&
                       node_input_count(graph, node) == 2 && node_output_count(graph, node) == 1;
        ValueId list = appends ? node_input(graph, node, 0) : 0;
        NodeId construct = value_made_by(graph, list, PRIM_LIST_CONSTRUCT);
        if (construct && !seen[list] && node_block(graph, construct) == block &&
            node_input(graph, node, 1) != list && node_is_before(graph, last_effect, construct)) {
            node_move_before(graph, construct, node);
            node_add_input(graph, construct, node_input(graph, node, 1));
            seen[node_input(graph, node, 1)] = true;
            node_replace(graph, node, list);
            continue;
        }
        FOR_EACH_INPUT (input, graph, node)
            seen[input] = true;
        FOR_EACH_BLOCK (inner, graph, node)
            absorb_appends(graph, inner, seen);
        if (node_has_side_effects(graph, node))
            last_effect = node;
    }
    FOR_EACH_INPUT (result, graph, block_tail(graph, block))
        seen[result] = true;
}

bool pass_list_appends(Compilation *compilation)
{
    bool *seen = NEW(bool, compilation->graph->values.count);
    absorb_appends(compilation->graph, compilation->graph->root, seen);
    free(seen);
    return true;
}
