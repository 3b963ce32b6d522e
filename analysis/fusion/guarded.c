#include "analysis/fusion/guarded.h"

NodeId group_guard(const Graph *graph, NodeId group)
{
    NodeId branch = block_owner(graph, node_block(graph, group));
    return branch && node_child(graph, branch, 0) == node_block(graph, group)
               ? node_guard_of_branch(graph, branch)
               : 0;
}

NodeId branch_group(const Graph *graph, NodeId branch)
{
    if (!node_guard_of_branch(graph, branch))
        return 0;
    FOR_EACH_NODE (node, graph, node_child(graph, branch, 0)) {
        if (node_subgraph(graph, node))
            return node;
    }
    return 0;
}

NodeId group_move_into_branch(Graph *graph, NodeId group, ValueId condition)
{
    NodeId branch = build_node((Builder){graph, group, 0}, PRIM_IF);
    node_add_input(graph, branch, condition);
    NodeId end = block_tail(graph, node_add_block(graph, branch));
    node_add_block(graph, branch);
    node_move_before(graph, group, end);
    FOR_EACH_OUTPUT (output, graph, group) {
        ValueId inner = node_add_output(graph, branch, value_type(graph, output));
        value_swap_definitions(graph, output, inner);
        value_name_after(graph, inner, output);
        node_add_input(graph, end, inner);
    }
    return branch;
}

void branch_add_fallback(Graph *graph, NodeId branch, const IdList *arguments)
{
    Context *context = graph->context;
    Builder builder = {graph, block_tail(graph, node_child(graph, branch, 1)), 0};
    NodeId function = build_node(builder, PRIM_CONSTANT);
    node_set_attribute(graph, function, "name", literal_string(context, "fallback_function"));
    node_set_attribute(graph, function, "fallback", literal_int(context, 1));
    NodeId call = build_node(builder, PRIM_CALL_FUNCTION);
    node_add_input(graph, call,
                   node_add_output(graph, function, type_basic(context, TYPE_FUNCTION)));
    FOR_EACH (argument, arguments)
        node_add_input(graph, call, *argument);

    NodeId unpack = build_node(builder, PRIM_TUPLE_UNPACK);
    VEC(const Type *) types = {0};
    FOR_EACH_OUTPUT (output, graph, branch) {
        vec_push(&types, type_erase(context, value_type(graph, output)));
        node_add_input(graph, builder.place, node_add_output(graph, unpack, vec_last(&types)));
    }
    const Type *tuple = type_container(context, TYPE_TUPLE, types.items, types.count);
    node_add_input(graph, unpack, node_add_output(graph, call, tuple));
    vec_free(&types);
}

/* A tensor that needed a gradient in some of the profiled calls is taken to need one. */
static const Type *gradient_only(Context *context, const Type *type)
{
    return type_with_gradient(context, type_basic(context, TYPE_TENSOR),
                              tristate(type->tensor.requires_grad != NO));
}

void group_guard_by_types(Graph *graph, NodeId group, OpKind guard_kind)
{
    IdList arguments = {0};
    VEC(const Type *) types = {0};
    NodeId guard = build_node((Builder){graph, group, 0}, guard_kind);
    for (int i = 0; i < node_input_count(graph, group); i++) {
        ValueId input = node_input(graph, group, i);
        vec_push(&arguments, input);
        if (!value_is_tensor(graph, input) || value_is_constant(graph, input))
            continue;
        vec_push(&types, value_type(graph, block_parameter(graph, node_subgraph(graph, group), i)));
        node_add_input(graph, guard, input);
        node_set_input(graph, group, i, node_add_output(graph, guard, vec_last(&types)));
        if (guard_kind == PRIM_REQUIRES_GRAD_CHECK)
            vec_last(&types) = gradient_only(graph->context, vec_last(&types));
    }
    if (types.count) {
        node_set_attribute(graph, guard, "types",
                           literal_type_list(graph->context, types.items, types.count));
        ValueId fits = node_add_output(graph, guard, type_basic(graph->context, TYPE_BOOL));
        branch_add_fallback(graph, group_move_into_branch(graph, group, fits), &arguments);
    } else {
        node_remove(graph, guard);
    }
    vec_free(&arguments);
    vec_free(&types);
}

void group_unguard(Graph *graph, NodeId group)
{
    NodeId guard = group_guard(graph, group);
    BlockId block = node_block(graph, group);
    NodeId branch = block_owner(graph, block);
    for (int i = 0; i < node_output_count(graph, branch); i++) {
        /* The branch's values have the names that the rest of the graph knows. */
        ValueId outer = node_output(graph, branch, i), inner = block_result(graph, block, i);
        if (value_node(graph, inner) != group || value_use_count(graph, inner) != 1)
            continue;
        value_swap_definitions(graph, outer, inner);
        node_set_input(graph, block_tail(graph, block), i, outer);
    }
    node_inline(graph, branch, block);
    for (int i = 0; i < node_output_count(graph, guard) - 1; i++)
        value_replace_uses(graph, node_output(graph, guard, i), node_input(graph, guard, i));
    if (!node_has_uses(graph, guard))
        node_remove(graph, guard);
}
