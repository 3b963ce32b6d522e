/* `xs = []; xs.append(a); xs.append(b)` becomes `xs = [a, b]`, which lets a cat of it fuse.
 * So do xs.insert(0, a) and xs[0] = a, with a constant index. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/effects.h"

/* Does to the list's construction what the node does to the list, if it can. */
static bool apply_edit(Graph *graph, NodeId construct, NodeId edit)
{
    int count = node_input_count(graph, construct), place = count;
    ValueId element = node_input(graph, edit, node_input_count(graph, edit) - 1);
    int64_t index = 0;
    if (node_kind(graph, edit) == ATEN_SET_ITEM) {
        if (!value_constant_index(graph, node_input(graph, edit, 1), count, &place))
            return false;
    } else {
        if (node_kind(graph, edit) == ATEN_INSERT) {
            if (!value_constant_int(graph, node_input(graph, edit, 1), &index))
                return false;
            place = (int)(index < 0 ? MAX(index + count, 0) : MIN(index, count));
        }
        node_add_input(graph, construct, element);
        for (int i = count; i > place; i--)
            node_set_input(graph, construct, i, node_input(graph, construct, i - 1));
    }
    node_set_input(graph, construct, place, element);
    return true;
}

/* The list that the node puts an element into, or none. */
static ValueId edited_list(const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    int inputs = kind == ATEN_APPEND ? 2 : kind == ATEN_INSERT || kind == ATEN_SET_ITEM ? 3 : -1;
    if (node_input_count(graph, node) != inputs || node_output_count(graph, node) > 1)
        return 0;
    ValueId list = node_input(graph, node, 0);
    return list != node_input(graph, node, inputs - 1) ? list : 0;
}

/* The list is built later than it was, so nothing may have looked at it, or happened, since. */
static void absorb_appends(Graph *graph, BlockId block, bool *seen)
{
    NodeId last_effect = block_head(graph, block);
    FOR_EACH_NODE (node, graph, block) {
        ValueId list = edited_list(graph, node);
        NodeId construct = value_made_by(graph, list, PRIM_LIST_CONSTRUCT);
        if (construct && !seen[list] && node_block(graph, construct) == block &&
            node_is_before(graph, last_effect, construct) && apply_edit(graph, construct, node)) {
            node_move_before(graph, construct, node);
            seen[node_input(graph, node, node_input_count(graph, node) - 1)] = true;
            FOR_EACH_OUTPUT (output, graph, node)
                value_replace_uses(graph, output, list);
            node_remove(graph, node);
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
