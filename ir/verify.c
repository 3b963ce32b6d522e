/* The graph's own bookkeeping, checked in one walk. */
#include "ir/verify.h"

typedef struct {
    const Graph *graph;
    Diagnostic *diagnostic;
    BlockId *seen_from; /* by value: the graph or subgraph that sees it now, or none */
    bool *listed;       /* by use: found in its value's list */
} Verifier;

/* A graph or subgraph, with all its blocks. */
typedef struct {
    BlockId root;
    Map names;
} Frame;

static bool verify_frame(Verifier *verifier, BlockId root, NodeId owner);

static bool reject(const Verifier *verifier, NodeId node, const char *problem)
{
    return diagnose_at(verifier->diagnostic, node_position(verifier->graph, node),
                       "broken graph: %s (node %d) %s", node_op_name(verifier->graph, node), node,
                       problem);
}

static bool reject_value(const Verifier *verifier, NodeId node, const char *problem, ValueId value)
{
    const char *name = value_name(verifier->graph, value);
    return diagnose_at(verifier->diagnostic, node_position(verifier->graph, node),
                       "broken graph: %s (node %d) %s: %%%s (value %d)",
                       node_op_name(verifier->graph, node), node, problem, name ? name : "", value);
}

static bool use_list_is_sound(Verifier *verifier, ValueId value)
{
    const Graph *graph = verifier->graph;
    int count = 0;
    UseId previous = 0;
    FOR_EACH_USE (id, graph, value) {
        const Use *use = &graph->uses.items[id];
        int index = use_index(graph, id);
        if (use->value != value || use->previous != previous || !node_block(graph, use->user) ||
            index < 0 || index >= node_input_count(graph, use->user))
            return false;
        verifier->listed[id] = true;
        previous = id;
        count++;
    }
    return count == value_use_count(graph, value);
}

static bool verify_outputs(Verifier *verifier, Frame *frame, NodeId node)
{
    for (int i = 0; i < node_output_count(verifier->graph, node); i++) {
        ValueId id = node_output(verifier->graph, node, i);
        const Value *value = graph_value(verifier->graph, id);
        if (value->node != node || value->index != i)
            return reject_value(verifier, node, "has an output that is defined elsewhere", id);
        if (!value->type || (!value->name && !value->needs_name))
            return reject_value(verifier, node, "has an output with no type or name", id);
        if (!use_list_is_sound(verifier, id))
            return reject_value(verifier, node, "has an output whose use list is wrong", id);
        if (!value->needs_name &&
            map_insert(&frame->names, value->name, strlen(value->name))->number++)
            return reject_value(verifier, node, "defines a name that is taken", id);
        verifier->seen_from[id] = frame->root;
    }
    return true;
}

static bool verify_inputs(Verifier *verifier, const Frame *frame, NodeId node)
{
    const Graph *graph = verifier->graph;
    for (int i = 0; i < node_input_count(graph, node); i++) {
        ValueId value = node_input(graph, node, i);
        UseId use = graph_node(graph, node)->inputs.start + i;
        if (value <= 0 || value >= graph->values.count)
            return reject(verifier, node, "has an input that is no value");
        if (verifier->seen_from[value] != frame->root)
            return reject_value(verifier, node,
                                verifier->seen_from[value]
                                    ? "uses a value from outside its subgraph"
                                    : "uses a value that is not defined at that point",
                                value);
        if (!verifier->listed[use] || use_user(graph, use) != node)
            return reject_value(verifier, node, "is missing from the use list of an input", value);
    }
    return true;
}

/* Order keys must grow, so a cycle of links cannot get past this. */
static bool verify_links(Verifier *verifier, BlockId block, NodeId owner)
{
    const Graph *graph = verifier->graph;
    NodeId id = block_head(graph, block);
    if (block_owner(graph, block) != owner)
        return reject(verifier, owner, "holds a block that has another owner");
    for (NodeId previous = 0;; previous = id, id = node_next(graph, id)) {
        const Node *node = graph_node(graph, id);
        bool is_last = id == block_tail(graph, block);
        if (node->block != block || node->previous != previous || is_last != !node->next)
            return reject(verifier, id, "is wrongly linked into its block");
        if (previous && node->order <= graph_node(graph, previous)->order)
            return reject(verifier, id, "has an order key that is out of order");
        if (is_last)
            return true;
    }
}

static bool verify_block(Verifier *verifier, Frame *frame, BlockId block, NodeId owner)
{
    const Graph *graph = verifier->graph;
    if (!verify_links(verifier, block, owner))
        return false;
    for (NodeId node = block_head(graph, block); node; node = node_next(graph, node)) {
        if (!verify_inputs(verifier, frame, node))
            return false;
        FOR_EACH_BLOCK (inner, graph, node) {
            if (!verify_block(verifier, frame, inner, node))
                return false;
        }
        BlockId subgraph = node_subgraph(graph, node);
        if ((subgraph && !verify_frame(verifier, subgraph, node)) ||
            !verify_outputs(verifier, frame, node))
            return false;
    }
    for (NodeId node = block_head(graph, block); node; node = node_next(graph, node)) {
        for (int i = 0; i < node_output_count(graph, node); i++)
            verifier->seen_from[node_output(graph, node, i)] = 0;
    }
    return true;
}

static bool verify_frame(Verifier *verifier, BlockId root, NodeId owner)
{
    Frame frame = {root};
    bool ok = verify_block(verifier, &frame, root, owner);
    map_free(&frame.names);
    return ok;
}

bool graph_verify(const Graph *graph, Diagnostic *diagnostic)
{
    Verifier verifier = {graph, diagnostic, NEW(BlockId, graph->values.count),
                         NEW(bool, graph->uses.count)};
    bool ok = verify_frame(&verifier, graph->root, 0);
    free(verifier.seen_from);
    free(verifier.listed);
    return ok && graph_verify_shape(graph, diagnostic);
}
