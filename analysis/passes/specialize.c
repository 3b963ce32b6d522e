/* Removes the profile nodes. Each value takes the type that all its uses that ran agree on. */
#include "analysis/compilation.h"
#include "analysis/passes/shared.h"

static void visit(Graph *graph, NodeId node, void *state)
{
    bool *profiled = state;
    if (node_kind(graph, node) != PRIM_PROFILE)
        return;
    if (node_input_count(graph, node) == 0) {
        node_remove(graph, node);
        return;
    }
    ValueId value = node_input(graph, node, 0);
    const Literal *literal = node_attribute(graph, node, "profiled_type");
    const Type *seen = literal && literal->type_count == 1
                           ? literal->types[0]
                           : value_type(graph, node_output(graph, node, 0));
    if (value_is_tensor(graph, value) && seen->kind == TYPE_TENSOR &&
        seen != type_basic(graph->context, TYPE_TENSOR)) {
        const Type **type = &graph_value(graph, value)->type;
        *type = profiled[value] ? type_merge(graph->context, *type, seen) : seen;
        profiled[value] = true;
    }
    node_replace(graph, node, value);
}

bool pass_specialize(Compilation *compilation)
{
    bool *profiled = NEW(bool, compilation->graph->values.count);
    rewrite_each(compilation->graph, compilation->graph->root, visit, profiled);
    free(profiled);
    return true;
}
