/* Answers the questions that a tensor's type settles. Only types that hold for every call of a plan
 * may be trusted so, as the legacy executor's do. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"

static Datum answer(const Graph *graph, NodeId node)
{
    ValueId subject = node_input(graph, node, 0);
    OpKind kind = node_kind(graph, node);
    NodeId sizes = value_made_by(graph, subject, ATEN_SIZE);
    if (kind == ATEN_LEN && sizes && value_use_count(graph, subject) == 1) {
        kind = ATEN_DIM;
        subject = node_input(graph, sizes, 0);
    }
    const TensorType *type = &value_type(graph, subject)->tensor;
    if (!value_is_tensor(graph, subject) || !type->dtype || !type->device ||
        type->rank == RANK_UNKNOWN)
        return (Datum){0};
    switch (kind) {
    case ATEN_DIM:
        return datum_int(type->rank);
    case ATEN_IS_FLOATING_POINT:
        return datum_bool(dtype_is_floating(type->dtype));
    case PRIM_DTYPE:
        return datum_int(dtype_code(type->dtype));
    case PRIM_DEVICE:
        return (Datum){DATUM_DEVICE, .text = type->device};
    case PRIM_IS_CUDA:
        return datum_bool(device_is_cuda(type->device));
    default:
        return (Datum){0};
    }
}

static bool is_idle_cast(const Graph *graph, NodeId node)
{
    if (node_kind(graph, node) != ATEN_TYPE_AS || node_input_count(graph, node) != 2)
        return false;
    const TensorType *from = &value_type(graph, node_input(graph, node, 0))->tensor;
    const TensorType *to = &value_type(graph, node_input(graph, node, 1))->tensor;
    return from->dtype && from->dtype == to->dtype && from->device &&
           device_equal(from->device, to->device);
}

static void visit(Graph *graph, NodeId node, void *state)
{
    (void)state;
    if (node_input_count(graph, node) == 0 || node_output_count(graph, node) != 1)
        return;
    Datum known = answer(graph, node);
    if (known.kind != DATUM_UNKNOWN)
        node_replace(graph, node, build_constant(builder_before(graph, node), known, NULL));
    else if (is_idle_cast(graph, node))
        node_replace(graph, node, node_input(graph, node, 0));
}

bool pass_type_peephole(Compilation *compilation)
{
    rewrite_each(compilation->graph, compilation->graph->root, visit, NULL);
    return true;
}
