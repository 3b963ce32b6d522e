/* The prim:: nodes that no schema can describe: they have attributes, blocks, or any number of
 * inputs or outputs. */
#include <stdio.h>

#include "analysis/eval/guard.h"
#include "analysis/eval/rule_call.h"

static Datum inputs_as(Evaluator *evaluator, NodeId node, DatumKind kind)
{
    Datum list = datum_new_list(&evaluator->arena, kind, node_input_count(evaluator->graph, node));
    for (int i = 0; i < list.list->count; i++)
        list.list->items[i] = eval_input(evaluator, node, i);
    return list;
}

static Datum input_or_unknown(const Evaluator *evaluator, NodeId node, int index)
{
    return index < node_input_count(evaluator->graph, node) ? eval_input(evaluator, node, index)
                                                            : (Datum){0};
}

/* Once a guessed tensor has data, it is as real as any. */
static bool is_guessed(const Evaluator *evaluator, Datum datum)
{
    return datum.kind == DATUM_TENSOR && datum.tensor->guessed && !evaluator->exact;
}

static bool give(Evaluator *evaluator, NodeId node, Datum result)
{
    return eval_give(evaluator, node, &result, 1);
}

/* Of tensors with no rank, a weight is guessed to be a matrix. Any other is likelier a bias or a
 * scale, and gets one element so that it broadcasts. */
static bool assume_stored(Evaluator *evaluator, const Type *type, const char *name, Datum *stored)
{
    *stored = eval_assume(&evaluator->arena, type, evaluator->device);
    if (stored->kind != DATUM_TENSOR || !stored->tensor->guessed)
        return true;
    if (type->tensor.rank == RANK_UNKNOWN && !(name && strstr(name, "weight"))) {
        Tensor lone = {.rank = 1, .sizes = (Size[]){size_of(1)}, .device = stored->tensor->device};
        *stored = eval_guess(evaluator, type, &lone);
    }
    if (evaluator->exact)
        return eval_fail(
            evaluator,
            "there is no data for '%s', and the graph does not give its shape: give it with --tensors",
            name ? name : "a constant");
    return eval_note(evaluator, "such tensors are guessed: give them with --tensors",
                     "the graph does not give the shape of %s", name ? name : "a constant");
}

static bool run_constant(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    if (node_output_count(graph, node) != 1)
        return eval_opaque(evaluator, node);
    ValueId output = node_output(graph, node, 0);
    const char *name = value_name(graph, output);
    bool is_tensor = value_is_tensor(graph, output);
    Datum constant =
        is_tensor ? eval_find_tensor(&evaluator->arena, evaluator->tensors, name) : (Datum){0};
    if (!constant.kind)
        constant = datum_copy(&evaluator->arena, value_constant(graph, output));
    if (!constant.kind && name && value_type(graph, output)->kind == TYPE_LIST)
        constant = eval_find_stored(evaluator, value_type(graph, output), name);
    if (!constant.kind && is_tensor) {
        if (!assume_stored(evaluator, value_type(graph, output), name, &constant))
            return false;
        /* PyTorch prints one element in full, so this is the guess of an earlier stage's dump. */
        if (constant.kind == DATUM_TENSOR && constant.tensor->rank == 1 &&
            constant.tensor->sizes[0].value == 1)
            constant.tensor->guessed = true;
    }
    /* A dump does not say which are Python's numbers, but little else is a lone Double or Long. */
    if (constant.kind == DATUM_TENSOR && constant.tensor->rank == 0)
        constant.tensor->wrapped =
            constant.tensor->dtype == DTYPE_DOUBLE || constant.tensor->dtype == DTYPE_LONG;
    eval_set(evaluator, output, constant);
    return true;
}

const char *eval_attribute_path(Evaluator *evaluator, NodeId node)
{
    enum { PATH_LIMIT = 4096 };
    Datum object = input_or_unknown(evaluator, node, 0);
    const char *name = node_string_attribute(evaluator->graph, node, "name");
    if (object.kind != DATUM_OBJECT || !name || strlen(object.text) > PATH_LIMIT)
        return NULL;
    size_t size = strlen(object.text) + strlen(name) + sizeof ".";
    char *path = arena_alloc(&evaluator->arena, size);
    snprintf(path, size, "%s%s%s", object.text, *object.text ? "." : "", name);
    return path;
}

static void store_attribute(Evaluator *evaluator, const char *path, Datum datum)
{
    if (path)
        map_insert(&evaluator->attributes, path, strlen(path))->pointer =
            arena_copy(&evaluator->arena, &datum, sizeof datum);
}

static bool run_get_attribute(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    const char *path = eval_attribute_path(evaluator, node);
    if (!path || node_output_count(graph, node) != 1)
        return eval_give(evaluator, node, NULL, 0);
    const MapEntry *known = map_find(&evaluator->attributes, path, strlen(path));
    if (known)
        return give(evaluator, node, *(const Datum *)known->pointer);

    const Type *type = value_type(graph, node_output(graph, node, 0));
    Datum attribute = type->kind == TYPE_NAMED ? (Datum){DATUM_OBJECT, .text = path}
                                               : eval_find_stored(evaluator, type, path);
    if (!attribute.kind && !assume_stored(evaluator, type, path, &attribute))
        return false;
    store_attribute(evaluator, path, attribute);
    return give(evaluator, node, attribute);
}

/* Its path is one that no attribute can have. */
static bool run_create_object(Evaluator *evaluator, NodeId node)
{
    enum { NAME_SIZE = 32 };
    char *path = arena_alloc(&evaluator->arena, NAME_SIZE);
    snprintf(path, NAME_SIZE, "<object %lld>", (long long)evaluator->steps);
    return give(evaluator, node, (Datum){DATUM_OBJECT, .text = path});
}

static bool run_unpack(Evaluator *evaluator, NodeId node)
{
    Datum packed = input_or_unknown(evaluator, node, 0);
    int wanted = node_output_count(evaluator->graph, node);
    if (!datum_has_items(packed))
        return eval_give(evaluator, node, NULL, 0);
    const DatumList *list = packed.list;
    bool guessed = list->count && is_guessed(evaluator, list->items[0]);
    if (list->count != wanted && !guessed && !evaluator->unsure)
        return eval_fail(evaluator, "%s expects %d items, but gets %d",
                         node_op_name(evaluator->graph, node), wanted, list->count);
    return eval_give(evaluator, node, list->items, list->count);
}

/* Old releases give the index as an attribute. */
static bool run_tuple_index(Evaluator *evaluator, NodeId node)
{
    Datum tuple = input_or_unknown(evaluator, node, 0), key = input_or_unknown(evaluator, node, 1);
    if (!datum_has_items(tuple))
        return eval_give(evaluator, node, NULL, 0);
    int64_t index = key.kind == DATUM_INT
                        ? size_fix(key.integer)
                        : node_int_attribute(evaluator->graph, node, "index", INT64_MAX);
    index += index < 0 ? tuple.list->count : 0;
    bool exists = index >= 0 && index < tuple.list->count;
    return give(evaluator, node, exists ? tuple.list->items[index] : (Datum){0});
}

static bool run_tuple_slice(Evaluator *evaluator, NodeId node)
{
    Datum tuple = input_or_unknown(evaluator, node, 0);
    if (!datum_has_items(tuple))
        return eval_give(evaluator, node, NULL, 0);
    Datum slice = datum_new_list(&evaluator->arena, DATUM_TUPLE, 0);
    int64_t end = MIN(node_int_attribute(evaluator->graph, node, "end", 0), tuple.list->count);
    for (int64_t i = MAX(node_int_attribute(evaluator->graph, node, "beg", 0), 0); i < end; i++)
        datum_append(&evaluator->arena, slice.list, tuple.list->items[i]);
    return give(evaluator, node, slice);
}

/* The checked inputs come out again, if the guard has outputs for them, and then the verdict. */
static bool run_guard(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    Mismatch found = guard_check(evaluator, node);
    Datum culprit = found.kind ? eval_input(evaluator, node, found.input) : datum_none();
    bool passes = !found.kind;
    if (!culprit.kind || is_guessed(evaluator, culprit)) {
        passes = true;
        if (!eval_note(evaluator, "it is taken to pass", "a guard checks a guessed tensor"))
            return false;
    }
    int count = node_output_count(graph, node);
    for (int i = 0; i < count; i++)
        eval_set(evaluator, node_output(graph, node, i),
                 i == count - 1 ? datum_bool(passes) : input_or_unknown(evaluator, node, i));
    return true;
}

static bool run_choice(Evaluator *evaluator, NodeId node)
{
    Datum condition = input_or_unknown(evaluator, node, 0);
    if (condition.kind != DATUM_BOOL) {
        evaluator->unsure = true;
        condition = datum_bool(true);
        if (!eval_note(evaluator, "it is taken to be true",
                       "the condition of a branch is not known"))
            return false;
    }
    return give(evaluator, node,
                input_or_unknown(evaluator, node, condition.integer.value ? 1 : 2));
}

static Datum int_attribute(const Evaluator *evaluator, NodeId node, const char *name)
{
    return datum_int(node_int_attribute(evaluator->graph, node, name, 0));
}

static bool run_constant_chunk(Evaluator *evaluator, NodeId node)
{
    const Datum arguments[] = {input_or_unknown(evaluator, node, 0),
                               int_attribute(evaluator, node, "chunks"),
                               int_attribute(evaluator, node, "dim")};
    return eval_as(evaluator, node, ATEN_CHUNK, arguments, COUNT_OF(arguments));
}

/* Of the matrices at two inputs, which may be anything in an edited dump. */
static Datum product_of(Evaluator *evaluator, NodeId node, int left_index, int right_index)
{
    Datum left = input_or_unknown(evaluator, node, left_index);
    Datum right = input_or_unknown(evaluator, node, right_index);
    if (left.kind != DATUM_TENSOR || right.kind != DATUM_TENSOR || left.tensor->rank != 2 ||
        right.tensor->rank != 2)
        return (Datum){0};
    const Size sizes[] = {left.tensor->sizes[0], right.tensor->sizes[1]};
    RuleCall call = {evaluator, &evaluator->arena, .device = left.tensor->device,
                     .requires_grad = left.tensor->requires_grad || right.tensor->requires_grad,
                     .guessed = left.tensor->guessed || right.tensor->guessed};
    return datum_tensor(call_tensor(&call, left.tensor->dtype, sizes, 2));
}

/* Shapes only: a graph that is compiled to run has no batched products. */
static bool run_batched_products(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    if (evaluator->exact)
        return eval_opaque(evaluator, node);
    /* A sum lists its left operands and then its right ones. */
    if (node_kind(graph, node) == PRIM_MM_TREE_REDUCE)
        return give(evaluator, node,
                    product_of(evaluator, node, 0, node_input_count(graph, node) / 2));
    int count = node_output_count(graph, node);
    bool shares_right = node_int_attribute(graph, node, "side", 0);
    Datum *results = ARENA_NEW(&evaluator->arena, Datum, count);
    for (int i = 0; i < count; i++)
        results[i] =
            product_of(evaluator, node, shares_right ? i + 1 : 0, shares_right ? 0 : i + 1);
    return eval_give(evaluator, node, results, count);
}

static bool run_fused_concat(Evaluator *evaluator, NodeId node)
{
    const Datum arguments[] = {inputs_as(evaluator, node, DATUM_LIST),
                               int_attribute(evaluator, node, "dim")};
    return eval_as(evaluator, node, ATEN_CAT, arguments, COUNT_OF(arguments));
}

/* Folds the inputs, which may be more than a schema has room for. */
static bool run_broadcast_sizes(Evaluator *evaluator, NodeId node)
{
    RuleCall call = {evaluator, &evaluator->arena};
    Shape shape = {0};
    for (int i = 0; i < node_input_count(evaluator->graph, node); i++) {
        Shape sizes = call_read_sizes(&call, eval_input(evaluator, node, i));
        if (call.blind || !shape_broadcast(&call, &shape, sizes.sizes, sizes.rank))
            return eval_give(evaluator, node, NULL, 0);
    }
    return give(evaluator, node, call_size_list(&call, shape.sizes, shape.rank));
}

/* The sizes of a regular chunk, and of the last. */
static bool run_chunk_sizes(Evaluator *evaluator, NodeId node)
{
    RuleCall call = {evaluator, &evaluator->arena};
    Shape shape = call_read_sizes(&call, input_or_unknown(evaluator, node, 0));
    int dim = call_wrap(&call, int_attribute(evaluator, node, "dim").integer.value, shape.rank);
    if (call.blind || dim < 0)
        return eval_give(evaluator, node, NULL, 0);
    Size whole = shape.sizes[dim];
    Size piece = size_ceil_div(whole, int_attribute(evaluator, node, "chunks").integer);
    Size rest = size_mod(whole, piece);
    Datum results[2];
    for (int i = 0; i < 2; i++) {
        shape.sizes[dim] = i == 0 || size_is(rest, 0) ? piece : rest;
        results[i] = call_size_list(&call, shape.sizes, shape.rank);
    }
    return eval_give(evaluator, node, results, 2);
}

static bool run_identity(Evaluator *evaluator, NodeId node)
{
    for (int i = 0; i < node_output_count(evaluator->graph, node); i++)
        eval_set(evaluator, node_output(evaluator->graph, node, i),
                 input_or_unknown(evaluator, node, i));
    return true;
}

static bool run_construct(Evaluator *evaluator, NodeId node)
{
    OpKind kind = node_kind(evaluator->graph, node);
    return give(evaluator, node,
                inputs_as(evaluator, node,
                          kind == PRIM_LIST_CONSTRUCT    ? DATUM_LIST
                          : kind == PRIM_TUPLE_CONSTRUCT ? DATUM_TUPLE
                                                         : DATUM_DICT));
}

static bool run_set_attribute(Evaluator *evaluator, NodeId node)
{
    store_attribute(evaluator, eval_attribute_path(evaluator, node),
                    input_or_unknown(evaluator, node, 1));
    return true;
}

static bool run_own_block(Evaluator *evaluator, NodeId node)
{
    BlockId block = node_child(evaluator->graph, node, 0);
    return block ? eval_inner_block(evaluator, node, block) : eval_opaque(evaluator, node);
}

static bool (*const primitives[OP_KIND_COUNT])(Evaluator *evaluator, NodeId node) = {
    [PRIM_CONSTANT] = run_constant,
    [PRIM_IF] = eval_if,
    [PRIM_LOOP] = eval_loop,
    [PRIM_GRAD_OF] = run_own_block,
    [PRIM_IF_THEN_ELSE] = run_choice,
    [PRIM_CALL_FUNCTION] = eval_call,
    [PRIM_RAISE_EXCEPTION] = eval_raise,
    [PRIM_LIST_CONSTRUCT] = run_construct,
    [PRIM_TUPLE_CONSTRUCT] = run_construct,
    [PRIM_DICT_CONSTRUCT] = run_construct,
    [PRIM_TUPLE_INDEX] = run_tuple_index,
    [PRIM_TUPLE_SLICE] = run_tuple_slice,
    [PRIM_CREATE_OBJECT] = run_create_object,
    [PRIM_LIST_UNPACK] = run_unpack,
    [PRIM_TUPLE_UNPACK] = run_unpack,
    [PRIM_GET_ATTR] = run_get_attribute,
    [PRIM_SET_ATTR] = run_set_attribute,
    [PRIM_CONSTANT_CHUNK] = run_constant_chunk,
    [PRIM_FUSED_CHUNK] = run_constant_chunk,
    [PRIM_FUSED_CONCAT] = run_fused_concat,
    [PRIM_MM_TREE_REDUCE] = run_batched_products,
    [PRIM_MM_BATCH_SIDE] = run_batched_products,
    [PRIM_BROADCAST_SIZES] = run_broadcast_sizes,
    [PRIM_CHUNK_SIZES] = run_chunk_sizes,
    [PRIM_TYPE_CHECK] = run_guard,
    [PRIM_REQUIRES_GRAD_CHECK] = run_guard,
    [PRIM_TENSOR_EXPR_DYNAMIC_GUARD] = run_guard,
    [PRIM_CUDA_FUSION_GUARD] = run_guard,
    [PRIM_PROFILE] = run_identity,
    [PRIM_UNCHECKED_CAST] = run_identity,
    [PRIM_UNCHECKED_UNWRAP_OPTIONAL] = run_identity,
    [PRIM_UNINITIALIZED] = run_identity,
    [PRIM_PRINT] = run_identity,
};

bool eval_dispatch(Evaluator *evaluator, NodeId node)
{
    if (node_subgraph(evaluator->graph, node))
        return eval_subgraph(evaluator, node);
    OpKind kind = node_kind(evaluator->graph, node);
    return (primitives[kind] ? primitives[kind] : eval_operator)(evaluator, node);
}
