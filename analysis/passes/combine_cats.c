/* cat([cat([a, b]), c]) becomes cat([a, b, c]). PyTorch counts this among its peepholes. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/alias.h"
#include "analysis/graph/edit.h"

/* The list of a cat along a constant dimension, if it is built for that cat alone and nothing
 * writes to it or to its elements. Else none. */
static NodeId plain_list(const Aliases *aliases, NodeId cat, int64_t *dim)
{
    const Graph *graph = aliases->graph;
    if (node_kind(graph, cat) != ATEN_CAT || node_input_count(graph, cat) != 2 ||
        !value_constant_int(graph, node_input(graph, cat, 1), dim) ||
        value_use_count(graph, node_input(graph, cat, 0)) != 1)
        return 0;
    NodeId list = value_made_by(graph, node_input(graph, cat, 0), PRIM_LIST_CONSTRUCT);
    return list && !alias_touches_written(aliases, list) ? list : 0;
}

static void push_reversed(const Graph *graph, NodeId list, IdList *pending)
{
    for (int i = node_input_count(graph, list) - 1; i >= 0; i--)
        vec_push(pending, node_input(graph, list, i));
}

static void flatten(const Aliases *aliases, Graph *graph, NodeId list, int64_t dim, bool *absorbed)
{
    IdList pending = {0}, elements = {0};
    push_reversed(graph, list, &pending);
    while (pending.count) {
        ValueId element = vec_pop(&pending);
        int64_t inner_dim = 0;
        NodeId inner = value_use_count(graph, element) == 1
                           ? plain_list(aliases, value_node(graph, element), &inner_dim)
                           : 0;
        if (inner && inner_dim == dim) {
            absorbed[value_node(graph, element)] = true;
            push_reversed(graph, inner, &pending);
        } else {
            vec_push(&elements, element);
        }
    }
    while (node_input_count(graph, list))
        node_remove_input(graph, list, node_input_count(graph, list) - 1);
    FOR_EACH (element, &elements)
        node_add_input(graph, list, *element);
    vec_free(&pending);
    vec_free(&elements);
}

/* The outermost cat comes first, so a long chain is flattened once. */
static void combine_block(const Aliases *aliases, Graph *graph, BlockId block, bool *absorbed)
{
    FOR_EACH_NODE_REVERSED (node, graph, block) {
        FOR_EACH_BLOCK (inner, graph, node)
            combine_block(aliases, graph, inner, absorbed);
        int64_t dim = 0;
        NodeId list = absorbed[node] ? 0 : plain_list(aliases, node, &dim);
        if (list)
            flatten(aliases, graph, list, dim, absorbed);
    }
}

bool pass_combine_cats(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    int cats = 0;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false)
        cats += node_kind(graph, node) == ATEN_CAT;
    if (cats < 2)
        return true;
    Aliases aliases;
    aliases_analyse(&aliases, graph, compilation_alias_view(compilation));
    bool *absorbed = NEW(bool, graph->nodes.count);
    combine_block(&aliases, graph, graph->root, absorbed);
    free(absorbed);
    aliases_free(&aliases);
    return true;
}
