/* Dead code elimination. One sweep from the bottom marks what is live: a node with a side effect,
 * a live output, or a write to memory that something further down can see. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/alias.h"
#include "analysis/graph/edit.h"

typedef struct {
    Graph *graph;
    Aliases aliases;
    bool *live_nodes, *live_values, *live_locations;
    int live_location_count;
    IdList locations;
} Liveness;

static void mark_value(Liveness *liveness, ValueId value)
{
    if (liveness->live_values[value])
        return;
    liveness->live_values[value] = true;
    if (!liveness->aliases.any_writes)
        return;
    liveness->locations.count = 0;
    alias_reachable(&liveness->aliases, value, &liveness->locations);
    FOR_EACH (location, &liveness->locations) {
        bool *live = &liveness->live_locations[*location];
        liveness->live_location_count +=
            !*live && liveness->aliases.locations.items[*location].written;
        *live = true;
    }
}

static bool is_needed(Liveness *liveness, NodeId node)
{
    const Graph *graph = liveness->graph;
    FOR_EACH_OUTPUT (output, graph, node) {
        if (liveness->live_values[output])
            return true;
    }
    if (node_has_side_effects(graph, node) || node_is_opaque(graph, node))
        return true;
    liveness->locations.count = 0;
    alias_writes(&liveness->aliases, node, &liveness->locations);
    FOR_EACH (location, &liveness->locations) {
        if (liveness->live_locations[*location] ||
            !liveness->aliases.locations.items[*location].made_by)
            return true;
    }
    return false;
}

static bool result_is_needed(const Liveness *liveness, BlockId block, int index)
{
    const Graph *graph = liveness->graph;
    NodeId owner = block_owner(graph, block);
    if (node_kind(graph, owner) == PRIM_IF)
        return liveness->live_values[node_output(graph, owner, index)];
    if (node_kind(graph, owner) != PRIM_LOOP || index == 0)
        return true;
    return liveness->live_values[node_output(graph, owner, index - 1)] ||
           value_use_count(graph, block_parameter(graph, block, index));
}

static bool mark_block(Liveness *liveness, BlockId block);

/* The top of a loop's body can see what the bottom wrote on the trip before. */
static bool mark_children(Liveness *liveness, NodeId node)
{
    bool any = false;
    FOR_EACH_BLOCK (block, liveness->graph, node) {
        int before = 0;
        do {
            before = liveness->live_location_count;
            any |= mark_block(liveness, block);
        } while (node_kind(liveness->graph, node) == PRIM_LOOP &&
                 liveness->live_location_count > before);
    }
    return any;
}

/* Whether anything in the block is live. */
static bool mark_block(Liveness *liveness, BlockId block)
{
    const Graph *graph = liveness->graph;
    for (int i = 0; i < block_result_count(graph, block); i++) {
        if (result_is_needed(liveness, block, i))
            mark_value(liveness, block_result(graph, block, i));
    }
    bool any = false;
    FOR_EACH_NODE_REVERSED (node, graph, block) {
        if (!mark_children(liveness, node) && !is_needed(liveness, node))
            continue;
        any = liveness->live_nodes[node] = true;
        FOR_EACH_INPUT (input, graph, node)
            mark_value(liveness, input);
    }
    return any;
}

static void remove_dead_outputs(const Liveness *liveness, NodeId node)
{
    Graph *graph = liveness->graph;
    for (int i = node_output_count(graph, node) - 1; i >= 0; i--) {
        if (node_kind(graph, node) == PRIM_IF &&
            !result_is_needed(liveness, node_child(graph, node, 0), i))
            branch_remove_output(graph, node, i);
        else if (node_kind(graph, node) == PRIM_LOOP &&
                 !result_is_needed(liveness, node_child(graph, node, 0), i + 1))
            loop_remove_carried(graph, node, i);
    }
}

static void sweep(const Liveness *liveness, BlockId block)
{
    Graph *graph = liveness->graph;
    FOR_EACH_NODE_REVERSED (node, graph, block) {
        if (!liveness->live_nodes[node]) {
            node_remove(graph, node);
        } else if (graph_node(graph, node)->first_block) {
            remove_dead_outputs(liveness, node);
            FOR_EACH_BLOCK (inner, graph, node)
                sweep(liveness, inner);
        }
    }
}

bool pass_dce(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    Liveness liveness = {.graph = graph};
    aliases_analyse(&liveness.aliases, graph, compilation_alias_view(compilation));
    liveness.live_nodes = NEW(bool, graph->nodes.count);
    liveness.live_values = NEW(bool, graph->values.count);
    liveness.live_locations = NEW(bool, liveness.aliases.locations.count);
    mark_block(&liveness, graph->root);
    sweep(&liveness, graph->root);
    free(liveness.live_nodes);
    free(liveness.live_values);
    free(liveness.live_locations);
    vec_free(&liveness.locations);
    aliases_free(&liveness.aliases);
    return true;
}
