/* In a graph for inference, each operator moves down to just before its first user. The order
 * decides which nodes the scheduler finds side by side, and what a value has met when it is
 * lowered.
 *
 * The graph is walked from its end, and a node pulls in the arguments whose users have all been
 * passed. The writes to inputs at the end, and the result after them, pull nothing. */
#include "analysis/graph/effects.h"
#include "analysis/inductor/rewrite/rewriter.h"

typedef struct {
    Graph *graph;
    int *unseen; /* by node: the uses of its results that the walk has yet to pass */
    int *region; /* by node: how many writes come before it, or are it */
} Mover;

static bool is_argument_list(const Graph *graph, NodeId node)
{
    return node_kind(graph, node) == PRIM_LIST_CONSTRUCT ||
           node_kind(graph, node) == PRIM_TUPLE_CONSTRUCT;
}

/* FX takes a tuple apart with getitems, which stay, and hold their operator where it is. */
static bool may_move(const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    bool draws = node_is_random(graph, node) && !node_is_op(graph, node, "inductor_random") &&
                 !node_is_op(graph, node, "inductor_lookup_seed") &&
                 !node_is_op(graph, node, "inductor_randint");
    return node_output_count(graph, node) == 1 && kind != PRIM_PARAM && kind != PRIM_GET_ATTR &&
           kind != PRIM_LIST_UNPACK && kind != ATEN_GETITEM && !draws &&
           !graph_node(graph, node)->first_block;
}

/* A list of arguments is passed with the last node that takes it. */
static void pass_uses(Mover *mover, NodeId node)
{
    FOR_EACH_INPUT (input, mover->graph, node) {
        NodeId source = value_node(mover->graph, input);
        if (--mover->unseen[source] == 0 && is_argument_list(mover->graph, source))
            pass_uses(mover, source);
    }
}

static void pull_arguments(Mover *mover, NodeId user, NodeId place)
{
    Graph *graph = mover->graph;
    FOR_EACH_INPUT (input, graph, user) {
        NodeId source = value_node(graph, input);
        if (mover->unseen[source] || !may_move(graph, source))
            continue;
        bool is_list = is_argument_list(graph, source);
        if (is_list)
            pull_arguments(mover, source, place);
        if (is_list || mover->region[source] == mover->region[place])
            node_move_before(graph, source, place);
    }
}

/* An argument that is given twice has moved twice, and may have passed a list that holds it. */
static void pull_lists(Mover *mover, NodeId user)
{
    FOR_EACH_INPUT (input, mover->graph, user) {
        NodeId source = value_node(mover->graph, input);
        if (!mover->unseen[source] && is_argument_list(mover->graph, source))
            node_move_before(mover->graph, source, user);
    }
}

bool pass_reorder_for_locality(Compilation *compilation)
{
    InductorConfig config = inductor_config(compilation_settings(compilation));
    if (!config.reorder_for_locality || compilation_is_training(compilation))
        return true;
    Graph *graph = compilation->graph;
    Mover mover = {graph, NEW(int, graph->nodes.count), NEW(int, graph->nodes.count)};
    NodeId head = block_head(graph, graph->root), tail = block_tail(graph, graph->root);
    NodeId first_copy = 0;
    int writes = 0;
    FOR_EACH_NODE (node, graph, graph->root) {
        mover.region[node] = writes += node_written_input(graph, node) != 0;
        FOR_EACH_OUTPUT (output, graph, node)
            mover.unseen[node] += value_use_count(graph, output);
        if (!first_copy && node_is_op(graph, node, "copy_"))
            first_copy = node;
    }
    mover.region[tail] = writes;
    for (NodeId node = tail; node != head; node = node_previous(graph, node)) {
        if (is_argument_list(graph, node))
            continue;
        pass_uses(&mover, node);
        if (!first_copy) {
            pull_arguments(&mover, node, node);
            pull_lists(&mover, node);
        }
        first_copy = node == first_copy ? 0 : first_copy;
    }
    free(mover.unseen);
    free(mover.region);
    return true;
}
