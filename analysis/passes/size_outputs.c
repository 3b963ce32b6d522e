/* A kernel need not store a tensor whose only use is x.size(): the sizes of its inputs tell. */
#include "analysis/compile/compilation.h"
#include "analysis/fusion/group.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/effects.h"

static bool is_only_measured(const Graph *graph, ValueId value)
{
    FOR_EACH_USE (use, graph, value) {
        NodeId user = use_user(graph, use);
        if (node_kind(graph, user) != ATEN_SIZE || node_input_count(graph, user) != 1 ||
            node_output_count(graph, user) != 1)
            return false;
    }
    return value_use_count(graph, value) > 0;
}

/* Finds the group's inputs that the value is a broadcast of. False if that is not all. */
static bool find_sources(const Graph *graph, NodeId group, ValueId value, IdList *sources)
{
    Map wanted = {0};
    map_insert(&wanted, &value, sizeof value);
    bool pointwise = true;
    FOR_EACH_NODE_REVERSED (node, graph, node_subgraph(graph, group)) {
        FOR_EACH_OUTPUT (output, graph, node) {
            if (!map_find(&wanted, &output, sizeof output))
                continue;
            const Overload *overload = node_overload(graph, node);
            pointwise &= overload && overload->row->rule == RULE_POINTWISE;
            FOR_EACH_INPUT (input, graph, node) {
                if (value_is_tensor(graph, input))
                    map_insert(&wanted, &input, sizeof input);
            }
        }
    }
    for (int i = 0; i < node_input_count(graph, group); i++) {
        ValueId parameter = block_parameter(graph, node_subgraph(graph, group), i);
        if (map_find(&wanted, &parameter, sizeof parameter))
            vec_push(sources, node_input(graph, group, i));
    }
    map_free(&wanted);
    return pointwise && sources->count > 0;
}

static void visit(Graph *graph, NodeId group, void *state)
{
    (void)state;
    if (!node_is_fusion_group(graph, group) || !node_subgraph(graph, group))
        return;
    for (int i = node_output_count(graph, group) - 1; i >= 0; i--) {
        ValueId output = node_output(graph, group, i);
        IdList sources = {0};
        if (is_only_measured(graph, output) &&
            find_sources(graph, group, block_result(graph, node_subgraph(graph, group), i),
                         &sources)) {
            ValueId sizes = build_broadcast_sizes(builder_before(graph, group), &sources);
            FOR_EACH_USE (use, graph, output) {
                value_replace_uses(graph, node_output(graph, use_user(graph, use), 0), sizes);
                use_set_value(graph, use, sources.items[0]); /* it is dead now */
            }
            group_remove_output(graph, group, i);
        }
        vec_free(&sources);
    }
}

bool pass_size_outputs(Compilation *compilation)
{
    rewrite_each(compilation->graph, compilation->graph->root, visit, NULL);
    return true;
}
