/* Common subexpression elimination.
 *
 * Profile nodes are never merged, so once a graph has them, two equal operators differ in their
 * inputs and both stay. PyTorch behaves so, and the groups that it makes show it. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/alias.h"
#include "analysis/graph/edit.h"

typedef struct {
    Aliases aliases;
    Map seen;
    Buffer key;
} Subexpressions;

static bool is_candidate(const Subexpressions *state, const Graph *graph, NodeId id)
{
    const Node *node = graph_node(graph, id);
    return node->op->kind != PRIM_PROFILE && !node->first_block && !node->subgraph &&
           !node->subgraph_missing && node->outputs.count && !node_is_opaque(graph, id) &&
           node->op->kind != PRIM_CREATE_OBJECT && !node_has_side_effects(graph, id) &&
           !node_is_random(graph, id) && !alias_touches_written(&state->aliases, id) &&
           /* Each fallback is a function of its own, though all are printed alike. */
           !node_attribute(graph, id, "fallback");
}

static void append_pointer(Buffer *key, const void *pointer)
{
    buffer_append(key, &pointer, sizeof pointer);
}

static void spell_key(const Graph *graph, NodeId id, Buffer *key)
{
    const Node *node = graph_node(graph, id);
    buffer_truncate(key, 0);
    append_pointer(key, node->op);
    for (int i = 0; i < node->attribute_count; i++) {
        append_pointer(key, node->attributes[i].name);
        append_pointer(key, node->attributes[i].value);
    }
    FOR_EACH_OUTPUT (output, graph, id)
        append_pointer(key, value_type(graph, output));
    FOR_EACH_INPUT (input, graph, id)
        buffer_append(key, &input, sizeof input);
}

/* Two results that the caller gets must not become one tensor. */
static bool can_replace(Subexpressions *state, const Graph *graph, NodeId node, NodeId earlier)
{
    for (int i = 0; i < node_output_count(graph, node); i++) {
        ValueId a = node_output(graph, node, i), b = node_output(graph, earlier, i);
        if (node_block(graph, node) == node_block(graph, earlier)
                ? alias_is_returned(&state->aliases, a) && alias_is_returned(&state->aliases, b)
                : !alias_can_unite(&state->aliases, a, b))
            return false;
    }
    return true;
}

static void visit(Graph *graph, NodeId node, void *argument)
{
    Subexpressions *state = argument;
    if (!is_candidate(state, graph, node))
        return;
    spell_key(graph, node, &state->key);
    MapEntry *entry = map_insert(&state->seen, state->key.data, state->key.length);
    NodeId earlier = (NodeId)entry->number;
    if (!earlier || !node_ancestor_in(graph, node, node_block(graph, earlier))) {
        entry->number = node;
    } else if (can_replace(state, graph, node, earlier)) {
        for (int i = 0; i < node_output_count(graph, node); i++)
            value_replace_uses(graph, node_output(graph, node, i), node_output(graph, earlier, i));
        node_remove(graph, node);
    }
}

bool pass_cse(Compilation *compilation)
{
    Subexpressions state = {0};
    aliases_analyse(&state.aliases, compilation->graph, compilation_alias_view(compilation));
    rewrite_each(compilation->graph, compilation->graph->root, visit, &state);
    aliases_free(&state.aliases);
    map_free(&state.seen);
    buffer_free(&state.key);
    return true;
}
