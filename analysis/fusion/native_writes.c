#include "analysis/fusion/native_writes.h"

#include "analysis/fusion/group.h"
#include "analysis/fusion/native.h"
#include "analysis/graph/weights.h"

typedef struct {
    Fuser *fuser;
    NodeId *touchers; /* by location: the last node so far that reads or writes it */
    NodeId barrier;   /* the last that nothing moves past */
    IdList locations;
} Taker;

/* A group that has taken a copy_ is a new node, and the old one's members are inside it. */
static bool follows(const Graph *graph, NodeId node, NodeId group)
{
    return node && node_is_before(graph, group, node_ancestor_in(graph, node, graph->root));
}

static void find_locations(Taker *taker, ValueId value)
{
    taker->locations.count = 0;
    alias_reachable(&taker->fuser->reorder.aliases, value, &taker->locations);
}

static NodeId group_for(Taker *taker, NodeId node)
{
    const Graph *graph = taker->fuser->graph;
    if (graph_node(graph, node)->op != operator_named(graph->context, "aten::copy_") ||
        node_has_uses(graph, node))
        return 0;
    ValueId target = node_input(graph, node, 0), source = node_input(graph, node, 1);
    NodeId group = value_node(graph, source), maker = value_node(graph, target);
    /* After a scatter a launch plan may spare the copy altogether. */
    if (!fuser_owns(taker->fuser, group) || node_is_frozen(graph, group) ||
        native_work(graph, value_maker(graph, source)) != WORK_POINTWISE ||
        !node_is_before(graph, maker, group) || follows(graph, taker->barrier, group))
        return 0;
    find_locations(taker, target);
    FOR_EACH (location, &taker->locations) {
        if (follows(graph, taker->touchers[*location], group))
            return 0;
    }
    return taker->locations.count ? group : 0;
}

static void note_node(Taker *taker, NodeId node)
{
    const Graph *graph = taker->fuser->graph;
    BlockId body = node_subgraph(graph, node);
    NodeId lasting = body ? node_previous(graph, block_tail(graph, body)) : node;
    if (graph_node(graph, node)->first_block || node_has_side_effects(graph, node))
        taker->barrier = lasting;
    FOR_EACH_INPUT (input, graph, node) {
        find_locations(taker, input);
        FOR_EACH (location, &taker->locations) {
            if (!follows(graph, taker->touchers[*location], node))
                taker->touchers[*location] = lasting;
        }
    }
}

void native_take_writes(Fuser *fuser)
{
    Graph *graph = fuser->graph;
    if (!fuser->reorder.aliases.any_writes)
        return;
    Taker taker = {fuser, NEW(NodeId, fuser->reorder.aliases.locations.count)};
    FOR_EACH_NODE (node, graph, graph->root) {
        NodeId group = group_for(&taker, node), taken = node;
        if (group) {
            node_move_before(graph, node, node_next(graph, group));
            taken = group_around(graph, node, node_kind(graph, group));
            group_absorb(graph, taken, group);
        }
        note_node(&taker, taken);
    }
    free(taker.touchers);
    vec_free(&taker.locations);
}
