/* Outside a group no guard has checked a profiled type, so nothing may rely on it. */
#include "analysis/compilation.h"
#include "analysis/effects.h"
#include "analysis/passes/shared.h"

static bool vouches_for_types(const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    return kind == PRIM_CONSTANT || kind == PRIM_GET_ATTR || node_is_guard(graph, node) ||
           node_is_fusion_group(graph, node) || node_is_opaque(graph, node) ||
           node_is_foreign(graph, node);
}

void types_erase(Graph *graph, BlockId block)
{
    const Type *tensor = type_basic(graph->context, TYPE_TENSOR);
    for (NodeId node = block_head(graph, block); node; node = node_next(graph, node)) {
        FOR_EACH_BLOCK (inner, graph, node)
            types_erase(graph, inner);
        if (vouches_for_types(graph, node))
            continue;
        FOR_EACH_OUTPUT (output, graph, node) {
            const Type **type = &graph_value(graph, output)->type;
            *type = (*type)->kind == TYPE_TENSOR ? tensor : type_erase(graph->context, *type);
        }
    }
}

bool pass_erase_types(Compilation *compilation)
{
    types_erase(compilation->graph, compilation->graph->root);
    return true;
}
