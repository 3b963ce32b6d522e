/* Outside a group no guard has checked a profiled type, so nothing may rely on it. */
#include "analysis/fusion/region.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/effects.h"

static bool vouches_for_types(const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    return kind == PRIM_CONSTANT || kind == PRIM_GET_ATTR || node_is_guard(graph, node) ||
           node_is_fusion_group(graph, node) || node_is_opaque(graph, node) ||
           node_is_foreign(graph, node);
}

static void erase_to(Graph *graph, BlockId block, const Type *tensor)
{
    for (NodeId node = block_head(graph, block); node; node = node_next(graph, node)) {
        FOR_EACH_BLOCK (inner, graph, node)
            erase_to(graph, inner, tensor);
        if (vouches_for_types(graph, node))
            continue;
        FOR_EACH_OUTPUT (output, graph, node) {
            const Type **type = &graph_value(graph, output)->type;
            *type = (*type)->kind == TYPE_TENSOR ? tensor : type_erase(graph->context, *type);
        }
    }
}

void types_erase(Graph *graph, BlockId block)
{
    erase_to(graph, block, type_basic(graph->context, TYPE_TENSOR));
}

bool pass_erase_types(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    types_erase(graph, graph->root);
    /* Of a forward graph's tensors one thing is sure: autograd does not follow them. */
    const Type *detached =
        type_with_gradient(graph->context, type_basic(graph->context, TYPE_TENSOR), NO);
    IdList regions = {0};
    regions_list(graph, &regions);
    FOR_EACH (region, &regions)
        erase_to(graph, node_subgraph(graph, *region), detached);
    vec_free(&regions);
    return true;
}
