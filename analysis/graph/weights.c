#include "analysis/graph/weights.h"

#include "analysis/graph/alias.h"

static bool changes_module(const Graph *graph, NodeId node)
{
    return node_kind(graph, node) == PRIM_SET_ATTR || node_is_foreign(graph, node);
}

static bool keeps_weights(const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    return kind == PRIM_CONSTANT || kind == PRIM_GET_ATTR || kind == PRIM_LIST_CONSTRUCT ||
           kind == PRIM_LIST_UNPACK || kind == PRIM_CONSTANT_CHUNK ||
           (node_overload(graph, node) && !node_has_side_effects(graph, node) &&
            !node_is_random(graph, node) && !node_updated_inputs(graph, node));
}

bool *weights_find(const Graph *graph)
{
    bool *is_weight = NEW(bool, graph->values.count);
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        if (changes_module(graph, node))
            return is_weight;
    }
    Aliases aliases;
    aliases_analyse(&aliases, graph, ALIASES_ACTUAL);
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        bool is_self =
            graph_value(graph, input)->index == 0 && value_type(graph, input)->kind == TYPE_NAMED;
        is_weight[input] =
            is_self || (input_is_weight(graph, input) && !alias_is_written(&aliases, input));
    }
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        bool is_fixed = keeps_weights(graph, node);
        FOR_EACH_INPUT (input, graph, node)
            is_fixed &= is_weight[input];
        FOR_EACH_OUTPUT (output, graph, node)
            is_fixed = is_fixed && (value_type(graph, output)->kind == TYPE_NAMED ||
                                    !alias_is_written(&aliases, output));
        FOR_EACH_OUTPUT (output, graph, node)
            is_weight[output] = is_fixed;
    }
    aliases_free(&aliases);
    return is_weight;
}
