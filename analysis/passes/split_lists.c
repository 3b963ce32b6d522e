/* An operator on lists becomes one on each item, and the lists themselves go. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"
#include "ir/items.h"

/* Hands an item's users the value that went into the list. */
static void forward_items(Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    if ((kind != PRIM_LIST_UNPACK && kind != ATEN_GETITEM) || !node_input_count(graph, node))
        return;
    NodeId list = value_fixed_list(graph, node_input(graph, node, 0));
    int index;
    if (kind == PRIM_LIST_UNPACK)
        unpack_forward(graph, node, list);
    else if (list && node_overload(graph, node) && node_output_count(graph, node) == 1 &&
             value_constant_index(graph, node_input(graph, node, 1), node_input_count(graph, list),
                                  &index))
        node_replace(graph, node, node_input(graph, list, index));
}

typedef struct {
    Compilation *compilation;
    bool has_split;
} Splitter;

static void visit(Graph *graph, NodeId node, void *state)
{
    Splitter *splitter = state;
    const Overload *overload = node_overload(graph, node);
    if (!overload || !overload->row->each ||
        node_output_count(graph, node) != overload->result_count) {
        if (splitter->has_split)
            forward_items(graph, node);
        return;
    }
    ValueId results[RESULT_LIMIT];
    if (!decomposition_of_items(builder_before(graph, node), overload, results))
        return;
    if (splitter->compilation)
        compilation_report(splitter->compilation, node,
                           "it is spelled out for each of its tensors");
    node_hand_over(graph, node, results, overload->result_count);
    splitter->has_split = true;
}

static void remove_unused_list(Graph *graph, NodeId node, void *state)
{
    (void)state;
    if (node_kind(graph, node) == PRIM_LIST_CONSTRUCT && !node_has_uses(graph, node))
        node_remove(graph, node);
}

static void split(Graph *graph, Compilation *compilation)
{
    Splitter splitter = {compilation};
    rewrite_each(graph, graph->root, visit, &splitter);
    if (splitter.has_split)
        rewrite_each(graph, graph->root, remove_unused_list, NULL);
}

void split_lists(Graph *graph)
{
    split(graph, NULL);
}

bool pass_split_lists(Compilation *compilation)
{
    split(compilation->graph, compilation);
    return true;
}
