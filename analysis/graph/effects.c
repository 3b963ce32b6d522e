#include "analysis/graph/effects.h"

#include "ir/text/scanner.h"

bool node_is_opaque(const Graph *graph, NodeId node)
{
    const Operator *op = graph_node(graph, node)->op;
    return op->kind == OP_OTHER && op->overload_count == 0;
}

bool node_is_foreign(const Graph *graph, NodeId node)
{
    static const char *const pytorch_namespaces[] = {
        "aten::", "prim::", "quantized::", "onnx::", "torchvision::"};
    const Operator *op = graph_node(graph, node)->op;
    if (op->kind == PRIM_PYTHON_OP || op->kind == PRIM_CALL_FUNCTION ||
        op->kind == PRIM_CALL_METHOD)
        return true;
    if (!node_is_opaque(graph, node))
        return false;
    return !prefix_length(op->name, pytorch_namespaces, COUNT_OF(pytorch_namespaces)) ||
           node_output_count(graph, node) == 0;
}

bool node_has_side_effects(const Graph *graph, NodeId node)
{
    const Operator *op = graph_node(graph, node)->op;
    if (op->kind == PRIM_PRINT || op->kind == PRIM_RAISE_EXCEPTION ||
        op->flags & (OP_SIDE_EFFECT | OP_CHECKS))
        return true;
    if (op->overload_count)
        return false;
    return node_is_foreign(graph, node) ||
           (op->kind == OP_OTHER &&
            (starts_with(op->name, "prim::Enter") || starts_with(op->name, "prim::Exit") ||
             starts_with(op->name, "prim::BailOut")));
}

bool node_is_random(const Graph *graph, NodeId node)
{
    if (!(graph_node(graph, node)->op->flags & OP_RANDOM))
        return false;
    ValueId train = node_argument(graph, node, "train");
    return !train || !value_is_number(graph, train, 0);
}

ValueId node_written_input(const Graph *graph, NodeId node)
{
    const Operator *op = graph_node(graph, node)->op;
    int count = node_input_count(graph, node);
    if (count == 0)
        return 0;
    if (op->out_of_place || op->kind == PRIM_SET_ATTR)
        return node_input(graph, node, 0);
    if (count > PARAMETER_LIMIT || !(op->writing_arities >> count & 1))
        return 0;
    const Overload *overload = node_overload(graph, node);
    for (int i = 0; overload && i < count; i++) {
        const Parameter *parameter = &overload->parameters[i];
        if (parameter->alias == ALIAS_WRITTEN && !parameter->is_undeclared)
            return node_input(graph, node, i);
    }
    return 0;
}

uint32_t node_written_lists(const Graph *graph, NodeId node)
{
    const Overload *overload =
        graph_node(graph, node)->op->flags & OP_SIDE_EFFECT ? node_overload(graph, node) : NULL;
    uint32_t written = 0;
    for (int i = 0; overload && overload->row->each && i < node_input_count(graph, node); i++)
        written |= (uint32_t)(overload->parameters[i].alias == ALIAS_WRITTEN) << i;
    return written;
}

static void read_constants(const Graph *graph, NodeId node, const Overload *overload,
                           Datum *arguments)
{
    for (int i = 0; i < overload->parameter_count; i++)
        arguments[i] = i < node_input_count(graph, node)
                           ? value_constant(graph, node_input(graph, node, i))
                           : overload->parameters[i].default_value;
}

bool node_may_hide_effects(const Graph *graph, NodeId node, const Overload *overload)
{
    Datum arguments[PARAMETER_LIMIT];
    if (overload->undeclared_if)
        read_constants(graph, node, overload, arguments);
    return !overload->undeclared_if || overload_may_hide_effects(overload, arguments);
}

uint32_t node_updated_inputs(const Graph *graph, NodeId node)
{
    const Overload *overload =
        graph_node(graph, node)->op->writes_undeclared ? node_overload(graph, node) : NULL;
    if (!overload)
        return 0;
    Datum arguments[PARAMETER_LIMIT];
    read_constants(graph, node, overload, arguments);
    uint32_t inputs = 0;
    for (int i = 0; i < node_input_count(graph, node); i++)
        inputs |= (uint32_t)overload_updates(overload, arguments, i) << i;
    return inputs;
}

bool node_is_fusion_group(const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    return kind == PRIM_TENSOR_EXPR_GROUP || kind == PRIM_FUSION_GROUP ||
           kind == PRIM_CUDA_FUSION_GROUP;
}

bool node_batches_products(const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    return kind == PRIM_MM_TREE_REDUCE || kind == PRIM_MM_BATCH_SIDE;
}

bool node_is_guard(const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    return kind == PRIM_TYPE_CHECK || kind == PRIM_REQUIRES_GRAD_CHECK ||
           kind == PRIM_TENSOR_EXPR_DYNAMIC_GUARD || kind == PRIM_CUDA_FUSION_GUARD;
}

NodeId node_guard_of_branch(const Graph *graph, NodeId branch)
{
    if (node_kind(graph, branch) != PRIM_IF)
        return 0;
    NodeId guard = value_node(graph, node_input(graph, branch, 0));
    return node_is_guard(graph, guard) ? guard : 0;
}

bool node_is_tensor_operator(const Graph *graph, NodeId node)
{
    const Operator *op = graph_node(graph, node)->op;
    if (node_output_count(graph, node) == 0 || op->kind == ATEN_GETITEM)
        return false;
    if (starts_with(op->name, "prim::") && op->kind != PRIM_CONSTANT_CHUNK &&
        op->kind != PRIM_PYTHON_OP && !node_batches_products(graph, node))
        return false;
    const Type *result = value_type(graph, node_output(graph, node, 0));
    return result->kind == TYPE_TENSOR ||
           (type_holds_tensors(result) && node_input_count(graph, node) &&
            value_is_tensor(graph, node_input(graph, node, 0)));
}
