/* What the profiling executor does in place of fusing, once a profiled tensor needs a gradient. */
#include "analysis/fusion/differentiable.h"
#include "analysis/fusion/region.h"

enum { REGION_MIN_SIZE = 2 };

bool pass_autodiff(Compilation *compilation)
{
    if (compilation_needs_gradient(compilation))
        regions_build(compilation, REGION_MIN_SIZE);
    return true;
}

/* A forward graph returns what the backward pass needs, after the region's own outputs. */
static void save(Graph *graph, BlockId body, ValueId value)
{
    if (!value_is_tensor(graph, value) || value_is_constant(graph, value) ||
        value_node(graph, value) == block_head(graph, body))
        return;
    FOR_EACH_USE (use, graph, value) {
        if (use_user(graph, use) == block_tail(graph, body))
            return;
    }
    node_add_input(graph, block_tail(graph, body), value);
}

static void use_stand_in(Graph *graph, NodeId node, const Gradient *gradient)
{
    enum { LAYER_NORM_INPUTS = 6 }; /* old releases print fewer */
    graph_node(graph, node)->op = operator_named(graph->context, gradient->stand_in);
    if (gradient->drops_last_input && node_input_count(graph, node) == LAYER_NORM_INPUTS)
        node_remove_input(graph, node, LAYER_NORM_INPUTS - 1);
    for (const char *letter = gradient->stand_in_results; *letter; letter++) {
        const Type *type = type_basic(graph->context, *letter == 'T' ? TYPE_TENSOR : TYPE_INT);
        save(graph, node_block(graph, node), node_add_output(graph, node, type));
    }
}

static void differentiate(Graph *graph, NodeId node, const Gradient *gradient)
{
    BlockId body = node_block(graph, node);
    Saves saves = gradient->saves;
    if (saves & SAVES_SELF_IF_PAIRED && value_is_tensor(graph, node_input(graph, node, 1)))
        saves |= SAVES_0;
    for (int i = 0; i < node_input_count(graph, node) && SAVES_0 << i <= SAVES_2; i++) {
        if (saves & SAVES_0 << i)
            save(graph, body, node_input(graph, node, i));
    }
    if (saves & SAVES_RESULT)
        save(graph, body, node_output(graph, node, 0));
    if (gradient->stand_in)
        use_stand_in(graph, node, gradient);
}

bool pass_differentiate(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    IdList regions = {0};
    regions_list(graph, &regions);
    FOR_EACH (region, &regions) {
        FOR_EACH_NODE (node, graph, node_subgraph(graph, *region)) {
            const Gradient *gradient = node_gradient(graph, node);
            if (gradient)
                differentiate(graph, node, gradient);
        }
    }
    vec_free(&regions);
    return true;
}
