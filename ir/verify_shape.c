/* What each kind of node must look like. Whoever has passed this check may index a node's inputs,
 * outputs and blocks, and read its attributes, without looking first. */
#include <stdio.h>

#include "ir/build.h"
#include "ir/verify.h"

enum { ANY = -1, UNBOUNDED = INT32_MAX };

typedef struct {
    const Graph *graph;
    NodeId node;
    int inputs, outputs;
    Diagnostic *diagnostic;
} Subject;

typedef struct {
    int least_inputs, most_inputs, outputs, blocks;
    bool (*check)(const Subject *subject);
} Shape;

PRINTF_LIKE(2) static bool reject(const Subject *subject, const char *format, ...)
{
    char problem[sizeof subject->diagnostic->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    return diagnose_at(subject->diagnostic, node_position(subject->graph, subject->node), "%s %s",
                       node_op_name(subject->graph, subject->node), problem);
}

/* `place` is empty, or says where the things are counted: " in block0". */
static bool check_count(const Subject *subject, int found, int wanted, const char *noun,
                        const char *place)
{
    return wanted == ANY || found == wanted ||
           reject(subject, "needs %d %s%s%s, but has %d", wanted, noun, wanted == 1 ? "" : "s",
                  place, found);
}

static bool check_block(const Subject *subject, BlockId block, const char *place, int parameters,
                        int results)
{
    const Graph *graph = subject->graph;
    return check_count(subject, block_parameter_count(graph, block), parameters, "input", place) &&
           check_count(subject, block_result_count(graph, block), results, "result", place);
}

static bool check_attribute(const Subject *subject, const char *name, DatumKind kind)
{
    const Literal *literal = node_attribute(subject->graph, subject->node, name);
    return (literal && literal->datum.kind == kind) ||
           reject(subject, "needs %s attribute '%s'", kind == DATUM_INT ? "an integer" : "a string",
                  name);
}

static const Type *output_type(const Subject *subject, int index)
{
    return value_type(subject->graph, node_output(subject->graph, subject->node, index));
}

static bool check_branches(const Subject *subject)
{
    BlockId first = node_child(subject->graph, subject->node, 0);
    BlockId second = node_child(subject->graph, subject->node, 1);
    return check_block(subject, first, " in block0", 0, subject->outputs) &&
           (!second || check_block(subject, second, " in block1", 0, subject->outputs));
}

/* The trip count and the condition come before the carried values; in the body, the counter. */
static bool check_loop(const Subject *subject)
{
    int carried = subject->inputs - 2;
    return check_count(subject, subject->outputs, carried, "output", "") &&
           check_block(subject, node_child(subject->graph, subject->node, 0), " in block0",
                       carried + 1, carried + 1);
}

static bool check_group(const Subject *subject)
{
    const Node *node = graph_node(subject->graph, subject->node);
    if (!node->subgraph)
        return node->subgraph_missing || reject(subject, "needs a number and a 'with' section");
    /* What the backward pass will need is returned too, after the node's own outputs. */
    bool saves = node->op->kind == PRIM_DIFFERENTIABLE_GRAPH &&
                 block_result_count(subject->graph, node->subgraph) > subject->outputs;
    return check_block(subject, node->subgraph, " in its subgraph", subject->inputs,
                       saves ? ANY : subject->outputs);
}

static bool check_guard(const Subject *subject)
{
    const Literal *types = node_attribute(subject->graph, subject->node, "types");
    if (!types || (types->kind != LITERAL_TYPES && subject->inputs > 0))
        return reject(subject, "needs a list of types as its attribute 'types'");
    /* nvFuser's guard also takes values that it has no type for. */
    bool has_extras = node_kind(subject->graph, subject->node) == PRIM_CUDA_FUSION_GUARD &&
                      types->type_count < subject->inputs;
    return (has_extras || check_count(subject, types->type_count, subject->inputs, "type", "")) &&
           (output_type(subject, subject->outputs - 1)->kind == TYPE_BOOL ||
            reject(subject, "needs a bool as its last output"));
}

static bool check_refining_guard(const Subject *subject)
{
    return check_count(subject, subject->outputs, subject->inputs + 1, "output", "") &&
           check_guard(subject);
}

static bool check_profile(const Subject *subject)
{
    const Literal *type = node_attribute(subject->graph, subject->node, "profiled_type");
    return check_count(subject, subject->outputs, subject->inputs, "output", "") &&
           (!type || type->type_count == 1 ||
            reject(subject, "needs one type as its attribute 'profiled_type'"));
}

static bool datum_fits(Datum datum, const Type *type);

static bool items_fit(Datum datum, const Type *type)
{
    if (type->kind == TYPE_TUPLE && datum.list->count != type->element_count)
        return false;
    for (int i = 0; i < datum.list->count; i++) {
        if (!datum_fits(datum.list->items[i], type->elements[i % type->element_count]))
            return false;
    }
    return true;
}

static bool datum_fits(Datum datum, const Type *type)
{
    switch (type->kind) {
    case TYPE_TENSOR:
        return datum.kind == DATUM_TENSOR || datum.kind == DATUM_NONE;
    case TYPE_INT:
    case TYPE_BOOL:
        return datum.kind == DATUM_INT || datum.kind == DATUM_BOOL;
    case TYPE_FLOAT:
    case TYPE_SCALAR:
        return datum_is_number(datum);
    case TYPE_STRING:
    case TYPE_DEVICE:
        return datum.kind == DATUM_STRING || datum.kind == DATUM_DEVICE;
    case TYPE_NONE:
        return datum.kind == DATUM_NONE;
    case TYPE_OPTIONAL:
        return datum.kind == DATUM_NONE || datum_fits(datum, type->elements[0]);
    case TYPE_LIST:
        return datum.kind == DATUM_LIST && items_fit(datum, type);
    case TYPE_TUPLE:
        return datum.kind == DATUM_TUPLE && items_fit(datum, type);
    case TYPE_DICT:
        return datum.kind == DATUM_DICT && items_fit(datum, type);
    default:
        return true;
    }
}

static bool literal_fits(const Literal *literal, const Type *type)
{
    if (literal->kind == LITERAL_DATUM)
        return datum_fits(literal->datum, type);
    if (literal->kind == LITERAL_TENSOR)
        return datum_fits(datum_tensor(NULL), type);
    /* A complex number is a Scalar that we keep as text. */
    return type->kind == TYPE_SCALAR || type->kind >= TYPE_FUNCTION;
}

static bool check_constant(const Subject *subject)
{
    const Literal *value = node_attribute(subject->graph, subject->node, "value");
    const Type *type = output_type(subject, 0);
    if (!value)
        return datum_fits(datum_none(), type) ||
               reject(subject, "of type %.200s needs a value", type->text);
    return literal_fits(value, type) ||
           reject(subject, "of type %.200s cannot have the value %.200s", type->text, value->text);
}

static bool check_tuple_unpack(const Subject *subject)
{
    const Type *type = value_type(subject->graph, node_input(subject->graph, subject->node, 0));
    return type->kind != TYPE_TUPLE ||
           check_count(subject, subject->outputs, type->element_count, "output", " for its tuple");
}

/* Up to PyTorch 1.1 the index was an attribute. */
static bool check_tuple_index(const Subject *subject)
{
    return subject->inputs == 2 || check_attribute(subject, "index", DATUM_INT);
}

static bool check_pairs(const Subject *subject)
{
    return subject->inputs % 2 == 0 || reject(subject, "needs a value for every key");
}

static bool check_named(const Subject *subject)
{
    return check_attribute(subject, "name", DATUM_STRING);
}

static bool check_dim(const Subject *subject)
{
    return check_attribute(subject, "dim", DATUM_INT);
}

static bool check_chunks(const Subject *subject)
{
    if (!check_dim(subject) || !check_attribute(subject, "chunks", DATUM_INT))
        return false;
    int64_t chunks = node_int_attribute(subject->graph, subject->node, "chunks", 0);
    if (chunks < 1 || chunks > INT32_MAX)
        return reject(subject, "needs a positive count of chunks");
    /* prim::ChunkSizes gives the size of the last chunk, and that of all the others. */
    bool sizes = node_kind(subject->graph, subject->node) == PRIM_CHUNK_SIZES;
    return sizes || check_count(subject, subject->outputs, (int)chunks, "output", "");
}

static const Shape shapes[OP_KIND_COUNT] = {
    [OP_OTHER] = {0, UNBOUNDED, ANY, ANY},
    [PRIM_PYTHON_OP] = {0, UNBOUNDED, ANY, ANY},
    [PRIM_CONSTANT] = {0, 0, 1, 0, check_constant},
    [PRIM_IF] = {1, 1, ANY, 2, check_branches},
    [PRIM_GRAD_OF] = {0, UNBOUNDED, ANY, 1, check_branches},
    [PRIM_LOOP] = {2, UNBOUNDED, ANY, 1, check_loop},
    [PRIM_IF_THEN_ELSE] = {3, 3, 1},
    [PRIM_LIST_CONSTRUCT] = {0, UNBOUNDED, 1},
    [PRIM_TUPLE_CONSTRUCT] = {0, UNBOUNDED, 1},
    [PRIM_BROADCAST_SIZES] = {0, UNBOUNDED, 1},
    [PRIM_DICT_CONSTRUCT] = {0, UNBOUNDED, 1, 0, check_pairs},
    [PRIM_LIST_UNPACK] = {1, 1, ANY},
    [PRIM_TUPLE_UNPACK] = {1, 1, ANY, 0, check_tuple_unpack},
    [PRIM_TUPLE_INDEX] = {1, 2, 1, 0, check_tuple_index},
    [PRIM_GET_ATTR] = {1, 1, 1, 0, check_named},
    [PRIM_SET_ATTR] = {2, 2, 0, 0, check_named},
    [PRIM_CALL_METHOD] = {1, UNBOUNDED, ANY, 0, check_named},
    [PRIM_CALL_FUNCTION] = {1, UNBOUNDED, ANY},
    [ATEN_CHUNK] = {1, UNBOUNDED, ANY},
    [ATEN_APPEND] = {1, UNBOUNDED, ANY},
    [ATEN_INSERT] = {1, UNBOUNDED, ANY},
    [ATEN_SET_ITEM] = {1, UNBOUNDED, ANY},
    [PRIM_MM_BATCH_SIDE] = {1, UNBOUNDED, ANY},
    [PRIM_CREATE_OBJECT] = {0, 0, 1},
    [PRIM_UNINITIALIZED] = {0, 0, 1},
    [PRIM_PRINT] = {0, UNBOUNDED, ANY},
    [PRIM_RAISE_EXCEPTION] = {0, UNBOUNDED, ANY},
    [PRIM_CONSTANT_CHUNK] = {1, 1, ANY, 0, check_chunks},
    [PRIM_FUSED_CHUNK] = {1, 1, ANY, 0, check_chunks},
    [PRIM_CHUNK_SIZES] = {1, 1, 2, 0, check_chunks},
    [PRIM_FUSED_CONCAT] = {1, UNBOUNDED, 1, 0, check_dim},
    [PRIM_PROFILE] = {0, 1, ANY, 0, check_profile},
    [PRIM_TYPE_CHECK] = {0, UNBOUNDED, ANY, 0, check_refining_guard},
    [PRIM_REQUIRES_GRAD_CHECK] = {0, UNBOUNDED, ANY, 0, check_refining_guard},
    [PRIM_TENSOR_EXPR_DYNAMIC_GUARD] = {0, UNBOUNDED, 1, 0, check_guard},
    [PRIM_CUDA_FUSION_GUARD] = {0, UNBOUNDED, 1, 0, check_guard},
    [PRIM_TENSOR_EXPR_GROUP] = {0, UNBOUNDED, ANY, 0, check_group},
    [PRIM_FUSION_GROUP] = {0, UNBOUNDED, ANY, 0, check_group},
    [PRIM_CUDA_FUSION_GROUP] = {0, UNBOUNDED, ANY, 0, check_group},
    [PRIM_DIFFERENTIABLE_GRAPH] = {0, UNBOUNDED, ANY, 0, check_group},
    [PRIM_FALLBACK_GRAPH] = {0, UNBOUNDED, ANY, 0, check_group},
    [ATEN_ADD] = {2, UNBOUNDED, 1},
    [ATEN_SUB] = {2, UNBOUNDED, 1},
    [ATEN_MUL] = {2, UNBOUNDED, 1},
    [ATEN_DIV] = {2, UNBOUNDED, 1},
    [ATEN_FLOORDIV] = {2, UNBOUNDED, 1},
    [ATEN_EQ] = {2, UNBOUNDED, 1},
    [ATEN_NE] = {2, UNBOUNDED, 1},
    [ATEN_IS] = {2, UNBOUNDED, 1},
    [ATEN_IS_NOT] = {2, UNBOUNDED, 1},
    [ATEN_GETITEM] = {2, UNBOUNDED, 1},
    [ATEN_TYPE_AS] = {2, UNBOUNDED, 1},
    [ATEN_MM] = {2, UNBOUNDED, 1},
    [ATEN_MATMUL] = {2, UNBOUNDED, 1},
};

/* Every other operator that a pass asks for by name takes something, and gives one result. */
static Shape shape_of(OpKind kind)
{
    return shapes[kind].most_inputs || shapes[kind].outputs ? shapes[kind]
                                                            : (Shape){1, UNBOUNDED, 1};
}

static bool check_inputs(const Subject *subject, const Shape *shape)
{
    bool few = subject->inputs < shape->least_inputs;
    if (!few && subject->inputs <= shape->most_inputs)
        return true;
    const char *bound = few ? " or more" : " at most";
    return check_count(subject, subject->inputs, few ? shape->least_inputs : shape->most_inputs,
                       "input", shape->least_inputs == shape->most_inputs ? "" : bound);
}

/* Arguments that fit no overload leave the node opaque. Where one fits, so must its results. */
static bool check_overload(const Subject *subject)
{
    const Node *node = graph_node(subject->graph, subject->node);
    bool is_aten = strncmp(node->op->name, "aten::", strlen("aten::")) == 0;
    const Overload *overload = is_aten ? node_overload(subject->graph, subject->node) : NULL;
    return !overload ||
           (check_count(subject, subject->outputs, overload->result_count, "output", "") &&
            (!node->first_block || reject(subject, "cannot have blocks")));
}

static bool check_node(const Graph *graph, NodeId node, Diagnostic *diagnostic)
{
    Subject subject = {graph, node, node_input_count(graph, node), node_output_count(graph, node),
                       diagnostic};
    Shape shape = shape_of(node_kind(graph, node));
    int blocks = 0;
    FOR_EACH_BLOCK (block, graph, node)
        blocks++;
    BlockId subgraph = node_subgraph(graph, node);
    if ((subgraph || graph_node(graph, node)->subgraph_missing) && shape.check != check_group &&
        node_kind(graph, node) != OP_OTHER)
        return reject(&subject, "cannot have a subgraph");
    return check_inputs(&subject, &shape) &&
           check_count(&subject, subject.outputs, shape.outputs, "output", "") &&
           check_count(&subject, blocks, shape.blocks, "block", "") &&
           (!subgraph ||
            check_block(&subject, subgraph, " in its subgraph", subject.inputs, ANY)) &&
           (!shape.check || shape.check(&subject)) && check_overload(&subject);
}

bool graph_verify_shape(const Graph *graph, Diagnostic *diagnostic)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        if (!check_node(graph, node, diagnostic))
            return false;
    }
    return true;
}
