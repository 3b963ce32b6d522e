/* Constant propagation, by the abstract interpreter.
 *
 * A folded tensor becomes a `<Tensor>` constant of the right type, since the elements are mostly
 * out of reach. What cannot be written as a constant, a list of tensors say, is still known to the
 * nodes that use it. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/alias.h"
#include "analysis/graph/edit.h"

typedef struct {
    Aliases aliases;
    Evaluator evaluator;
    Diagnostic ignored; /* a node that would raise is left to do so */
    StringList assumptions;
    bool folds_tensors;
} Folder;

static bool is_foldable(const Folder *folder, const Graph *graph, NodeId node)
{
    FOR_EACH_INPUT (input, graph, node) {
        if (!value_is_constant(graph, input) && !eval_get(&folder->evaluator, input).kind)
            return false;
    }
    switch (node_kind(graph, node)) {
    case PRIM_LIST_CONSTRUCT:
    case PRIM_LIST_UNPACK:
    case PRIM_TUPLE_CONSTRUCT:
    case PRIM_TUPLE_UNPACK:
    case PRIM_TUPLE_INDEX:
    case PRIM_CONSTANT_CHUNK:
        break;
    default:
        if (!node_overload(graph, node) || node_has_side_effects(graph, node) ||
            node_is_random(graph, node))
            return false;
    }
    return !alias_touches_written(&folder->aliases, node);
}

static bool is_certain(const Folder *folder, Datum datum)
{
    if (datum.kind == DATUM_TENSOR)
        return folder->folds_tensors && !datum.tensor->guessed && !datum.tensor->requires_grad;
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++) {
        if (!is_certain(folder, datum.list->items[i]))
            return false;
    }
    return datum.kind != DATUM_UNKNOWN && datum.kind != DATUM_OBJECT;
}

/* Where a fill has to stay, its sizes are still known. No question about them then keeps it from
 * fusing with its one reader. */
static bool is_fill(const Folder *folder, const Graph *graph, NodeId node)
{
    const Overload *overload = node_overload(graph, node);
    if (folder->folds_tensors || !overload || overload->row->rule != RULE_FACTORY ||
        node_output_count(graph, node) != 1)
        return false;
    Datum result = eval_output(&folder->evaluator, node, 0);
    return result.kind == DATUM_TENSOR && !result.tensor->guessed && !result.tensor->requires_grad;
}

static bool evaluate(Folder *folder, const Graph *graph, NodeId node)
{
    Evaluator *evaluator = &folder->evaluator;
    folder->assumptions.count = 0;
    FOR_EACH_INPUT (input, graph, node) {
        if (value_is_constant(graph, input) && !eval_node(evaluator, value_node(graph, input)))
            return false;
    }
    bool is_evaluated = eval_node(evaluator, node) && folder->assumptions.count == 0;
    bool certain = is_evaluated;
    FOR_EACH_OUTPUT (output, graph, node)
        certain = certain && is_certain(folder, eval_get(evaluator, output));
    if (!certain && !(is_evaluated && is_fill(folder, graph, node))) {
        FOR_EACH_OUTPUT (output, graph, node)
            eval_set(evaluator, output, (Datum){0});
    }
    return certain;
}

/* It holds just what its text says, so that a dump goes on as the original does. */
static ValueId build_tensor(Builder builder, const Tensor *tensor)
{
    Context *context = builder.graph->context;
    const Type *type = tensor_type(context, tensor);
    Literal model = {.kind = LITERAL_TENSOR};
    Buffer text = {0};
    if (tensor->elements && tensor_numel(tensor).value == 1 &&
        datum_is_number(tensor->elements[0])) {
        Tensor *copy = tensor_from_type(&context->arena, &type->tensor);
        copy->elements = arena_copy(&context->arena, tensor->elements, sizeof(Datum));
        model.datum = datum_tensor(copy);
        if (tensor->elements[0].kind == DATUM_FLOAT)
            buffer_printf(&text, "{%.17g}", tensor->elements[0].real);
        else
            buffer_printf(&text, "{%lld}", (long long)tensor->elements[0].integer.value);
    } else {
        buffer_puts(&text, "<Tensor>");
    }
    NodeId node = build_node(builder, PRIM_CONSTANT);
    node_set_attribute(builder.graph, node, "value",
                       literal_intern(context, text.data, text.length, model));
    buffer_free(&text);
    return node_add_output(builder.graph, node, type);
}

static void replace_outputs(const Folder *folder, Graph *graph, NodeId node)
{
    Builder builder = builder_before(graph, node);
    FOR_EACH_OUTPUT (output, graph, node) {
        Datum datum = eval_get(&folder->evaluator, output);
        const Type *type = value_type(graph, output);
        ValueId constant = datum.kind == DATUM_TENSOR         ? build_tensor(builder, datum.tensor)
                           : datum_fits_constant(datum, type) ? build_constant(builder, datum, type)
                                                              : 0;
        if (!constant)
            continue;
        /* The constant takes over the value, and so the name that the user knows. */
        graph_value(graph, output)->type = value_type(graph, constant);
        value_swap_definitions(graph, output, constant);
    }
    if (!node_has_uses(graph, node))
        node_remove(graph, node);
}

static bool are_equal_constants(const Graph *graph, ValueId a, ValueId b)
{
    return datum_fits_constant(value_constant(graph, a), value_type(graph, a)) &&
           value_constant(graph, a).kind != DATUM_LIST && value_is_constant(graph, b) &&
           value_type(graph, a) == value_type(graph, b) &&
           node_attribute(graph, value_node(graph, a), "value") ==
               node_attribute(graph, value_node(graph, b), "value");
}

static void drop_outputs_that_agree(Graph *graph, NodeId branch)
{
    for (int i = node_output_count(graph, branch) - 1; i >= 0; i--) {
        ValueId a = block_result(graph, node_child(graph, branch, 0), i);
        ValueId b = block_result(graph, node_child(graph, branch, 1), i);
        if (a != b && !are_equal_constants(graph, a, b))
            continue;
        if (a != b)
            a = build_constant(builder_before(graph, branch), value_constant(graph, a),
                               value_type(graph, a));
        value_replace_uses(graph, node_output(graph, branch, i), a);
        branch_remove_output(graph, branch, i);
    }
}

static void drop_carried_that_stay(Graph *graph, NodeId loop)
{
    BlockId body = node_child(graph, loop, 0);
    for (int i = node_output_count(graph, loop) - 1; i >= 0; i--) {
        ValueId carried = block_parameter(graph, body, i + 1);
        if (block_result(graph, body, i + 1) != carried)
            continue;
        value_replace_uses(graph, carried, node_input(graph, loop, i + 2));
        value_replace_uses(graph, node_output(graph, loop, i), node_input(graph, loop, i + 2));
        loop_remove_carried(graph, loop, i);
    }
}

static void fold_block(Folder *folder, Graph *graph, BlockId block);

static void fold_branch(Folder *folder, Graph *graph, NodeId branch)
{
    int64_t condition = 0;
    if (value_constant_int(graph, node_input(graph, branch, 0), &condition)) {
        BlockId taken = node_child(graph, branch, condition ? 0 : 1);
        fold_block(folder, graph, taken);
        node_inline(graph, branch, taken);
        return;
    }
    FOR_EACH_BLOCK (block, graph, branch)
        fold_block(folder, graph, block);
    drop_outputs_that_agree(graph, branch);
}

static void fold_loop(Folder *folder, Graph *graph, NodeId loop)
{
    int64_t trips = 1;
    value_constant_int(graph, node_input(graph, loop, 0), &trips);
    if (trips > 0 && !value_is_number(graph, node_input(graph, loop, 1), 0)) {
        fold_block(folder, graph, node_child(graph, loop, 0));
        drop_carried_that_stay(graph, loop);
        return;
    }
    for (int i = 0; i < node_output_count(graph, loop); i++)
        value_replace_uses(graph, node_output(graph, loop, i), node_input(graph, loop, i + 2));
    node_remove(graph, loop);
}

static void fold_block(Folder *folder, Graph *graph, BlockId block)
{
    FOR_EACH_NODE (node, graph, block) {
        if (node_kind(graph, node) == PRIM_IF)
            fold_branch(folder, graph, node);
        else if (node_kind(graph, node) == PRIM_LOOP)
            fold_loop(folder, graph, node);
        else if (is_foldable(folder, graph, node) && evaluate(folder, graph, node))
            replace_outputs(folder, graph, node);
    }
}

bool pass_fold(Compilation *compilation)
{
    Folder folder = {.evaluator = compilation_evaluator(compilation),
                     .folds_tensors = !compilation->job.needs_data};
    folder.evaluator.diagnostic = &folder.ignored;
    folder.evaluator.assumptions = &folder.assumptions;
    aliases_analyse(&folder.aliases, compilation->graph, compilation_alias_view(compilation));
    fold_block(&folder, compilation->graph, compilation->graph->root);
    aliases_free(&folder.aliases);
    evaluator_free(&folder.evaluator);
    vec_free(&folder.assumptions);
    return true;
}
