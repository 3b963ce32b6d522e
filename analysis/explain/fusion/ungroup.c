#include "analysis/explain/fusion/ungroup.h"

#include "analysis/fusion/differentiable.h"
#include "analysis/fusion/group.h"
#include "analysis/fusion/guarded.h"
#include "analysis/fusion/region.h"
#include "analysis/graph/edit.h"
#include "analysis/inductor/grouped.h"

/* A dump numbers all the subgraphs of one graph together, whatever their kind. */
static void collect_in(const Graph *graph, BlockId top, GroupList *groups)
{
    int number = 0;
    FOR_EACH_NODE_DEEP (node, graph, top, false) {
        BlockId body = node_subgraph(graph, node);
        if (!body && !graph_node(graph, node)->subgraph_missing)
            continue;
        FusedGroup group = {
            context_printf(graph->context, "%s_%d", node_op_name(graph, node), number++),
            .node = node};
        const char *kernel = node_string_attribute(graph, node, KERNEL_ATTRIBUTE);
        group.is_inductors = kernel != NULL;
        group.name = kernel ? context_printf(graph->context, "kernel %s", kernel) : group.name;
        if (!node_is_fusion_group(graph, node)) {
            if (body && node_kind(graph, node) != PRIM_FALLBACK_GRAPH)
                collect_in(graph, body, groups);
            continue;
        }
        for (NodeId inner = body ? block_head(graph, body) : 0;
             inner && (inner = graph_walk(graph, body, inner, true));) {
            if (node_does_work(graph, inner))
                vec_push(&group.nodes, inner);
        }
        vec_push(groups, group);
    }
}

void groups_collect(const Graph *graph, GroupList *groups)
{
    collect_in(graph, graph->root, groups);
}

void groups_free(GroupList *groups)
{
    FOR_EACH (group, groups)
        vec_free(&group->nodes);
    vec_free(groups);
}

void group_add_json(const Graph *graph, const FusedGroup *group, cJSON *object)
{
    json_add_text(object, "name", group->name);
    cJSON *ops = cJSON_AddArrayToObject(object, "ops");
    FOR_EACH (node, &group->nodes)
        cJSON_AddItemToArray(ops, cJSON_CreateString(node_op_name(graph, *node)));
}

void nodes_print_operators(const Graph *graph, const IdList *nodes, int named, Buffer *out)
{
    for (int i = 0; i < named; i++)
        buffer_printf(out, "%s%s", i ? ", " : "",
                      operator_short_name(graph_node(graph, nodes->items[i])->op));
    if (named < nodes->count)
        buffer_printf(out, " and %d more", nodes->count - named);
}

static void keep_input_types(Graph *graph, NodeId group)
{
    for (int i = 0; i < node_input_count(graph, group); i++) {
        Value *outer = graph_value(graph, node_input(graph, group, i));
        const Type *inner =
            value_type(graph, block_parameter(graph, node_subgraph(graph, group), i));
        if (outer->type->kind == TYPE_TENSOR && inner->kind == TYPE_TENSOR &&
            outer->type->tensor.rank == RANK_UNKNOWN && inner->tensor.rank != RANK_UNKNOWN)
            outer->type = inner;
    }
}

/* A forward graph's types say that nothing needs a gradient. The check's outputs know better. */
static void keep_checked_types(Graph *graph, NodeId check)
{
    const Literal *types = node_attribute(graph, check, "types");
    int count = types ? MIN(types->type_count, node_output_count(graph, check) - 1) : 0;
    for (int i = 0; i < MIN(count, node_input_count(graph, check)); i++) {
        Value *outer = graph_value(graph, node_input(graph, check, i));
        const Type *checked = value_type(graph, node_output(graph, check, i));
        if (outer->type->kind == TYPE_TENSOR && checked->kind == TYPE_TENSOR)
            outer->type = type_with_gradient(
                graph->context, outer->type->tensor.rank == RANK_UNKNOWN ? checked : outer->type,
                types->types[i]->tensor.requires_grad);
    }
}

/* Drops what is saved for the backward pass, and with it the need for stand-ins. */
static void undo_differentiation(Graph *graph, NodeId region)
{
    BlockId body = node_subgraph(graph, region);
    while (block_result_count(graph, body) > node_output_count(graph, region))
        node_remove_input(graph, block_tail(graph, body), block_result_count(graph, body) - 1);
    types_erase(graph, body);
    FOR_EACH_NODE (node, graph, body) {
        const Operator *plain = gradient_stood_in_for(graph->context, graph_node(graph, node)->op);
        for (int i = 1; plain && i < node_output_count(graph, node); i++)
            plain = value_use_count(graph, node_output(graph, node, i)) ? NULL : plain;
        if (!plain)
            continue;
        graph_node(graph, node)->op = plain;
        while (node_output_count(graph, node) > 1)
            node_remove_output(graph, node, node_output_count(graph, node) - 1);
    }
}

/* A subgraph's names are its own, so some may be taken outside. */
static void rename_clashes(Graph *graph)
{
    Map taken = {0};
    for (ValueId id = 1; id < graph->values.count; id++) {
        Value *value = graph_value(graph, id);
        if (!node_block(graph, value->node) || node_output(graph, value->node, value->index) != id)
            continue;
        value->needs_name |= map_insert(&taken, value->name, strlen(value->name))->number++ > 0;
    }
    map_free(&taken);
    graph_name_values(graph);
}

/* A copy or a first half that Inductor adds stands for its input, as the node after it is whole. */
static void drop_inductor_step(Graph *graph, NodeId node, void *state)
{
    (void)state;
    if (strncmp(node_op_name(graph, node), STEP_NAMESPACE, strlen(STEP_NAMESPACE)) != 0)
        return;
    if (node_input_count(graph, node) == 1 && node_output_count(graph, node) == 1)
        node_replace(graph, node, node_input(graph, node, 0));
    else if (!node_has_uses(graph, node))
        node_remove(graph, node);
}

bool graph_ungroup(Graph *graph)
{
    IdList groups = {0};
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        if (node_subgraph(graph, node) && (node_is_fusion_group(graph, node) ||
                                           node_kind(graph, node) == PRIM_DIFFERENTIABLE_GRAPH))
            vec_push(&groups, node);
    }
    FOR_EACH (group, &groups) {
        if (!node_block(graph, *group))
            continue; /* it was in a fallback that has gone */
        NodeId guard = group_guard(graph, *group);
        if (guard && node_kind(graph, guard) == PRIM_REQUIRES_GRAD_CHECK)
            keep_checked_types(graph, guard);
        if (guard)
            group_unguard(graph, *group);
        keep_input_types(graph, *group);
        if (node_is_region(graph, *group))
            undo_differentiation(graph, *group);
        group_dissolve(graph, *group);
    }
    bool any = groups.count > 0;
    vec_free(&groups);
    if (any) {
        rewrite_each(graph, graph->root, drop_inductor_step, NULL);
        rename_clashes(graph);
    }
    return any;
}
