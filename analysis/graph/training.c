#include "analysis/graph/training.h"

#include "analysis/graph/effects.h"
#include "analysis/graph/name_list.h"
#include "ir/text/scanner.h"

static bool is_input_called(const Graph *graph, ValueId value, const char *stem)
{
    const char *name = value_name(graph, value);
    return name && starts_with(name, stem) &&
           value_node(graph, value) == block_head(graph, graph->root);
}

bool value_is_primal(const Graph *graph, ValueId value)
{
    return is_input_called(graph, value, "primals_");
}

bool value_is_tangent(const Graph *graph, ValueId value)
{
    return is_input_called(graph, value, "tangents_");
}

static int count_inputs(const Graph *graph, bool (*test)(const Graph *, ValueId))
{
    int count = 0;
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root))
        count += test(graph, input);
    return count;
}

bool graph_takes_primals(const Graph *graph)
{
    return count_inputs(graph, value_is_primal) > 0;
}

bool graph_takes_tangents(const Graph *graph)
{
    return count_inputs(graph, value_is_tangent) > 0;
}

static bool is_saved_input(const Graph *graph, ValueId value)
{
    return value_is_tensor(graph, value) && !value_is_primal(graph, value) &&
           !value_is_tangent(graph, value);
}

static NodeId first_reader_of_tangents(const Graph *graph)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        FOR_EACH_INPUT (input, graph, node) {
            if (value_is_tangent(graph, input))
                return node_ancestor_in(graph, node, graph->root);
        }
    }
    return block_tail(graph, graph->root);
}

/* All that a backward graph gives are gradients, so none is ready before a tangent is read. */
static bool has_result_before(const Graph *graph, NodeId seam)
{
    FOR_EACH_INPUT (result, graph, block_tail(graph, graph->root)) {
        if (value_is_tensor(graph, result) && !value_is_primal(graph, result) &&
            node_is_before(graph, value_node(graph, result), seam))
            return true;
    }
    return false;
}

static bool gives_one_real(const Graph *graph, NodeId node)
{
    if (!node_output_count(graph, node) || !value_is_tensor(graph, node_output(graph, node, 0)))
        return false;
    const TensorType *type = &value_type(graph, node_output(graph, node, 0))->tensor;
    return type->rank == 0 && dtype_is_floating(type->dtype);
}

static bool makes_a_one(const Graph *graph, NodeId node)
{
    static const char *const fills[] = {"full", "full_like"};
    const Operator *op = graph_node(graph, node)->op;
    bool is_one = NAME_LIST_HAS(fills, op)
                      ? node_input_count(graph, node) > 1 &&
                            value_is_number(graph, node_input(graph, node, 1), 1)
                      : strcmp(op->name, "aten::ones_like") == 0;
    return is_one && gives_one_real(graph, node);
}

static bool is_returned(const Graph *graph, ValueId value)
{
    FOR_EACH_USE (use, graph, value) {
        if (use_user(graph, use) == block_tail(graph, graph->root))
            return true;
    }
    return false;
}

static bool has_type_of_input(const Graph *graph, ValueId value)
{
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        if (value_type(graph, input) == value_type(graph, value))
            return value_is_tensor(graph, value) && value_type(graph, value)->tensor.rank > 0;
    }
    return false;
}

/* Decomposed gradients have no telling names, but they have the types of their weights. */
static bool returns_gradient_of(const Graph *graph, NodeId seed)
{
    bool *follows = NEW(bool, graph->nodes.count), returns = false;
    follows[seed] = true;
    for (NodeId node = seed; node; node = node_next(graph, node)) {
        FOR_EACH_INPUT (input, graph, node)
            follows[node] |= follows[value_node(graph, input)];
    }
    FOR_EACH_INPUT (result, graph, block_tail(graph, graph->root))
        returns =
            returns || (follows[value_node(graph, result)] && has_type_of_input(graph, result));
    free(follows);
    return returns;
}

/* The seam is the first 1 that comes straight after a loss. */
static Training find_in_whole_trace(const Graph *graph)
{
    NodeId previous = 0, seed = 0, loss = 0;
    FOR_EACH_NODE (node, graph, graph->root) {
        if (!node_is_tensor_operator(graph, node) || graph_node(graph, node)->op->flags & OP_VIEW)
            continue;
        if (strstr(node_op_name(graph, node), "_backward"))
            return (Training){TRAINING_JOINT, seed ? seed : node, !seed};
        if (!seed && previous && gives_one_real(graph, previous) && makes_a_one(graph, node)) {
            seed = node;
            loss = previous;
        }
        previous = node;
    }
    bool trains =
        seed && is_returned(graph, node_output(graph, loss, 0)) && returns_gradient_of(graph, seed);
    return trains ? (Training){TRAINING_JOINT, seed, true} : (Training){TRAINING_NONE};
}

Training training_find(const Graph *graph)
{
    if (!graph_takes_tangents(graph))
        return graph_takes_primals(graph) ? (Training){TRAINING_FORWARD}
                                          : find_in_whole_trace(graph);
    NodeId seam = first_reader_of_tangents(graph);
    return count_inputs(graph, is_saved_input) || !has_result_before(graph, seam)
               ? (Training){TRAINING_BACKWARD}
               : (Training){TRAINING_JOINT, seam};
}
