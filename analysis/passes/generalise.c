/* Makes each group serve any sizes, behind a prim::TensorExprDynamicGuard. Under a static
 * strategy this is only a preview: see restore_groups.h. */
#include <inttypes.h>

#include "analysis/fusion/group.h"
#include "analysis/fusion/guarded.h"
#include "analysis/fusion/striding.h"
#include "analysis/fusion/symbolic_shapes.h"
#include "analysis/graph/edit.h"
#include "analysis/passes/restore_groups.h"

enum { FIRST_SYMBOL = 2 }; /* -1 is `*` */

typedef struct {
    Compilation *compilation;
    Graph *graph;
    Evaluator evaluator;
    Map names; /* the values outside subgraphs */
    int64_t next_symbol;
} Generaliser;

static MapEntry *name_entry(Generaliser *state, const char *name)
{
    return map_insert(&state->names, name, strlen(name));
}

static void survey_outputs(Generaliser *state, NodeId node)
{
    const Graph *graph = state->graph;
    FOR_EACH_OUTPUT (output, graph, node)
        name_entry(state, value_name(graph, output))->number = output;
    const Literal *symbols = node_attribute(graph, node, "symbolic_shape_inputs");
    for (int i = 0; symbols && datum_has_items(symbols->datum) && i < symbols->datum.list->count;
         i++) {
        Datum symbol = symbols->datum.list->items[i];
        if (symbol.kind == DATUM_INT && symbol.integer.value > INT32_MIN)
            state->next_symbol = MAX(state->next_symbol, 1 - symbol.integer.value);
    }
}

/* Finds the names and the symbols that are taken. */
static void survey(Generaliser *state, BlockId block)
{
    for (NodeId node = block_head(state->graph, block); node;
         node = node_next(state->graph, node)) {
        survey_outputs(state, node);
        FOR_EACH_BLOCK (inner, state->graph, node)
            survey(state, inner);
    }
}

static bool is_same_constant(const Graph *graph, ValueId outer, ValueId inner)
{
    const Literal *a = node_attribute(graph, value_node(graph, outer), "value");
    const Literal *b = node_attribute(graph, value_node(graph, inner), "value");
    return value_is_constant(graph, outer) && a && b && strcmp(a->text, b->text) == 0 &&
           value_type(graph, outer) == value_type(graph, inner);
}

/* A tensor constant's name is the key to its data, so it keeps that wherever it can. */
static ValueId constant_outside(Generaliser *state, NodeId group, ValueId constant)
{
    Graph *graph = state->graph;
    const char *name = value_name(graph, constant);
    for (ValueId holder; (holder = (ValueId)name_entry(state, name)->number);) {
        NodeId node = value_node(graph, holder);
        if (is_same_constant(graph, holder, constant) && node_is_before(graph, node, group) &&
            node_ancestor_in(graph, group, node_block(graph, node)) &&
            (value_constant(graph, constant).kind || name == value_name(graph, constant)))
            return holder;
        name = context_printf(graph->context, "lifted.%s", name);
    }
    ValueMap copies = {.keeps_names = true};
    node_copy(graph, node_next(graph, block_head(graph, graph->root)), graph,
              value_node(graph, constant), &copies);
    ValueId copy = value_map_get(&copies, constant);
    value_map_free(&copies);
    graph_value(graph, copy)->name = name;
    name_entry(state, name)->number = copy;
    return copy;
}

/* A constant's sizes may have to follow an input's, so it becomes an input itself. */
static void lift_tensor_constants(Generaliser *state, NodeId group)
{
    Graph *graph = state->graph;
    BlockId body = node_subgraph(graph, group);
    FOR_EACH_NODE (node, graph, body) {
        if (node_kind(graph, node) != PRIM_CONSTANT ||
            eval_output(&state->evaluator, node, 0).kind != DATUM_TENSOR)
            continue;
        ValueId constant = node_output(graph, node, 0);
        node_add_input(graph, group, constant_outside(state, group, constant));
        node_remove_output(graph, node, 0);
        node_adopt_output(graph, block_head(graph, body), constant);
        node_remove(graph, node);
    }
}

static void retype_values(Generaliser *state, GroupShapes *shapes, BlockId body)
{
    Graph *graph = state->graph;
    for (NodeId node = block_head(graph, body); node; node = node_next(graph, node)) {
        FOR_EACH_OUTPUT (output, graph, node) {
            Datum datum = eval_get(&state->evaluator, output);
            if (datum.kind != DATUM_TENSOR || !value_is_tensor(graph, output))
                continue;
            Tensor tensor = *datum.tensor;
            /* A profile saw what a type cannot say: that an input was a wrapped number. */
            if (value_type(graph, output)->tensor.dtype)
                tensor.dtype = value_type(graph, output)->tensor.dtype;
            graph_value(graph, output)->type =
                group_shapes_type(shapes, graph->context, &tensor, &state->next_symbol);
        }
    }
}

static NodeId build_guard(Graph *graph, NodeId group)
{
    NodeId guard = build_node((Builder){graph, group, 0}, PRIM_TENSOR_EXPR_DYNAMIC_GUARD);
    VEC(const Type *) types = {0};
    for (int i = 0; i < node_input_count(graph, group); i++) {
        ValueId parameter = block_parameter(graph, node_subgraph(graph, group), i);
        if (!value_is_tensor(graph, parameter))
            continue;
        vec_push(&types, value_type(graph, parameter));
        node_add_input(graph, guard, node_input(graph, group, i));
    }
    node_set_attribute(graph, guard, "types",
                       literal_type_list(graph->context, types.items, types.count));
    node_add_output(graph, guard, type_basic(graph->context, TYPE_BOOL));
    vec_free(&types);
    return guard;
}

/* They come after the other inputs, the newest first. */
static void pass_symbols(Generaliser *state, const GroupShapes *shapes, NodeId group)
{
    Graph *graph = state->graph;
    Context *context = graph->context;
    NodeId head = block_head(graph, node_subgraph(graph, group));
    ValueMap outer = {0};
    for (int i = 0; i < node_input_count(graph, group); i++)
        value_map_set(&outer, node_output(graph, head, i), node_input(graph, group, i));
    IdList values = {0};
    group_shapes_build(shapes, (Builder){graph, group, 0}, &outer, &values);

    const Type *integer = type_basic(context, TYPE_INT);
    Datum symbols = datum_new_list(&state->evaluator.arena, DATUM_LIST, values.count);
    for (int i = 0; i < values.count; i++) {
        int64_t number = state->next_symbol - 1 - i;
        symbols.list->items[i] = datum_int(-number);
        node_add_input(graph, group, values.items[values.count - 1 - i]);
        ValueId parameter = node_add_output(graph, head, integer);
        graph_value(graph, parameter)->name = context_printf(context, "SS_%" PRId64, number);
        graph_value(graph, parameter)->needs_name = false;
    }
    node_set_attribute(graph, group, "symbolic_shape_inputs",
                       literal_from_datum(context, symbols, type_list(context, integer)));
    value_map_free(&outer);
    vec_free(&values);
}

static void fill_fallback(Graph *graph, NodeId branch, NodeId group, NodeId preview)
{
    if (preview) {
        NodeId end = block_tail(graph, node_child(graph, branch, 1));
        node_move_before(graph, preview, end);
        FOR_EACH_OUTPUT (output, graph, preview)
            node_add_input(graph, end, output);
        return;
    }
    IdList arguments = {0};
    FOR_EACH_INPUT (input, graph, group)
        vec_push(&arguments, input);
    branch_add_fallback(graph, branch, &arguments);
    vec_free(&arguments);
}

static void generalise_group(Generaliser *state, GroupShapes *shapes, NodeId group)
{
    Graph *graph = state->graph;
    BlockId body = node_subgraph(graph, group);
    NodeId preview =
        job_is_dynamic(&state->compilation->job) ? 0 : group_copy_for_preview(graph, group);
    lift_tensor_constants(state, group);
    retype_values(state, shapes, body);

    NodeId guard = build_guard(graph, group);
    NodeId branch = group_move_into_branch(graph, group, node_output(graph, guard, 0));
    fill_fallback(graph, branch, group, preview);
    pass_symbols(state, shapes, group);

    const Literal *striding = striding_of_inputs(&state->evaluator, body);
    node_set_attribute(graph, guard, "striding_inputs_desc", striding);
    node_set_attribute(graph, group, "striding_inputs_desc", striding);
    node_set_attribute(graph, group, "striding_outputs_desc",
                       striding_of_outputs(&state->evaluator, body));
}

static void give_up(Generaliser *state, NodeId group, Verdict verdict)
{
    Graph *graph = state->graph;
    bool dissolves = job_is_dynamic(&state->compilation->job);
    Buffer cause = {0};
    verdict_print(graph, verdict, &cause);
    context_note(graph->context, &state->compilation->notes, "a group %s, since %s",
                 dissolves ? "is dissolved" : "is not generalised", buffer_text(&cause));
    buffer_free(&cause);
    if (!dissolves)
        return;
    FOR_EACH_NODE_DEEP (node, graph, node_subgraph(graph, group), false) {
        if (node_does_work(graph, node))
            compilation_remark(state->compilation, node, 0, verdict);
        /* A subgraph's names are its own, so some may be taken outside. */
        FOR_EACH_OUTPUT (output, graph, node) {
            MapEntry *entry = name_entry(state, value_name(graph, output));
            graph_value(graph, output)->needs_name = entry->number != 0;
            entry->number = entry->number ? entry->number : output;
        }
    }
    group_dissolve(graph, group);
}

static void generalise(Graph *graph, NodeId group, void *argument)
{
    Generaliser *state = argument;
    if (node_kind(graph, group) != PRIM_TENSOR_EXPR_GROUP || !node_subgraph(graph, group) ||
        group_guard(graph, group) || node_attribute(graph, group, "symbolic_shape_inputs"))
        return;
    GroupShapes shapes = {0};
    Verdict verdict = group_shapes_infer(&shapes, &state->evaluator, group);
    if (verdict_allows(verdict))
        generalise_group(state, &shapes, group);
    else
        give_up(state, group, verdict);
    group_shapes_free(&shapes);
}

bool pass_generalise(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    Generaliser state = {compilation, graph, compilation_evaluator(compilation),
                         .next_symbol = FIRST_SYMBOL};
    state.evaluator.diagnostic = NULL;
    state.evaluator.assumptions = NULL;
    survey(&state, graph->root);
    rewrite_each(graph, graph->root, generalise, &state);
    graph_name_values(graph); /* a dissolved group needs names, though it adds no value */
    evaluator_free(&state.evaluator);
    map_free(&state.names);
    return true;
}
