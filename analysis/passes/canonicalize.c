/* Spellings that fusers can take: a scalar for a constant 0-dim operand, and one node with an
 * output a piece for a chunk. */
#include "analysis/compile/compilation.h"
#include "analysis/eval/eval.h"
#include "analysis/graph/edit.h"

/* A tensor that the user gives for the constant beats what was printed, which is rounded. */
static Datum scalar_in(const Program *program, const Graph *graph, ValueId value)
{
    Datum printed = value_constant(graph, value);
    if (printed.kind != DATUM_TENSOR || printed.tensor->rank != 0 || !printed.tensor->elements ||
        printed.tensor->requires_grad)
        return (Datum){0};
    Datum given =
        eval_find_tensor(&graph->context->arena, &program->tensors, value_name(graph, value));
    const Tensor *tensor = given.kind ? given.tensor : printed.tensor;
    return tensor->elements && tensor->rank == 0 ? tensor->elements[0] : (Datum){0};
}

/* A frozen trace prints both 1 and 1.0 as an untyped {1}, and only x * 1 is simplified away. People
 * scale by 1.0, unless the operand is a size. Left a tensor, the factor promotes no dtype. */
static bool is_doubtful_one(const Program *program, const Graph *graph, NodeId node, Datum scalar)
{
    ValueId factor = node_input(graph, node, 1);
    const char *name = value_name(graph, factor);
    return node_kind(graph, node) == ATEN_MUL && datum_real(scalar) == 1 &&
           !value_type(graph, factor)->tensor.dtype &&
           !map_find(&program->tensors, name, strlen(name)) &&
           !value_made_by(graph, node_input(graph, node, 0), PRIM_NUM_TO_TENSOR) &&
           !device_is_cuda(program->device);
}

static void make_operand_scalar(const Program *program, Graph *graph, NodeId node)
{
    if (!value_is_tensor(graph, node_input(graph, node, 0)) || node_argument(graph, node, "out") ||
        node_argument(graph, node, "rounding_mode"))
        return;
    Datum scalar = scalar_in(program, graph, node_input(graph, node, 1));
    if (datum_is_number(scalar) && !is_doubtful_one(program, graph, node, scalar))
        node_set_input(graph, node, 1, build_constant(builder_before(graph, node), scalar, NULL));
}

/* Indexing the list will not do: c[0] keeps a chunk out of a group. */
static bool is_only_unpacked(const Graph *graph, ValueId list, int count)
{
    FOR_EACH_USE (use, graph, list) {
        NodeId user = use_user(graph, use);
        if (node_kind(graph, user) != PRIM_LIST_UNPACK || node_output_count(graph, user) != count)
            return false;
    }
    return value_use_count(graph, list) > 0;
}

enum { CHUNK_LIMIT = 4096 };

static void make_chunk_constant(Graph *graph, NodeId node)
{
    int64_t count = 0, dim = 0;
    ValueId list = node_output(graph, node, 0);
    if (!value_constant_int(graph, node_input(graph, node, 1), &count) ||
        !value_constant_int(graph, node_argument(graph, node, "dim"), &dim) || count < 1 ||
        count > CHUNK_LIMIT || !is_only_unpacked(graph, list, (int)count))
        return;
    NodeId chunk = build_node(builder_before(graph, node), PRIM_CONSTANT_CHUNK);
    node_set_attribute(graph, chunk, "chunks", literal_int(graph->context, count));
    node_set_attribute(graph, chunk, "dim", literal_int(graph->context, dim));
    node_add_input(graph, chunk, node_input(graph, node, 0));
    for (int i = 0; i < count; i++)
        node_add_output(graph, chunk, type_basic(graph->context, TYPE_TENSOR));
    bool keeps_names = value_use_count(graph, list) == 1;
    FOR_EACH_USE (use, graph, list) {
        NodeId user = use_user(graph, use);
        for (int i = 0; i < node_output_count(graph, user); i++) {
            ValueId old = node_output(graph, user, i), piece = node_output(graph, chunk, i);
            if (keeps_names)
                value_swap_definitions(graph, old, piece);
            else
                value_replace_uses(graph, old, piece);
        }
    }
}

static void visit(Graph *graph, NodeId node, void *program)
{
    OpKind kind = node_kind(graph, node);
    bool is_arithmetic =
        kind == ATEN_ADD || kind == ATEN_SUB || kind == ATEN_MUL || kind == ATEN_DIV;
    if ((!is_arithmetic && kind != ATEN_CHUNK) || node_output_count(graph, node) != 1 ||
        !node_overload(graph, node))
        return;
    if (is_arithmetic)
        make_operand_scalar(program, graph, node);
    else
        make_chunk_constant(graph, node);
}

bool pass_canonicalize(Compilation *compilation)
{
    rewrite_each(compilation->graph, compilation->graph->root, visit,
                 (void *)compilation->job.program);
    return true;
}
