/* The interpreter's state, and the running of one node. */
#include "analysis/eval/internal.h"

/* Steps that a run may take beyond a few visits to every node. */
enum { STEP_BUDGET = 200000, VISITS_PER_NODE = 4 };

void eval_set(Evaluator *evaluator, ValueId value, Datum datum)
{
    if (value >= evaluator->values.count)
        vec_extend(&evaluator->values, MAX(value + 1, evaluator->graph->values.count));
    evaluator->values.items[value] = datum;
}

Datum eval_argument(const Evaluator *evaluator, const char *name)
{
    return evaluator->overload
               ? overload_argument(evaluator->overload, evaluator->arguments, name, (Datum){0})
               : (Datum){0};
}

bool eval_fail(Evaluator *evaluator, const char *format, ...)
{
    if (!evaluator->diagnostic)
        return false;
    Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    const char *location = graph_node(evaluator->graph, evaluator->node)->location;
    if (location)
        buffer_printf(&text, " (at %s)", location);
    diagnose_at(evaluator->diagnostic, node_position(evaluator->graph, evaluator->node), "%s",
                buffer_text(&text));
    buffer_free(&text);
    return false;
}

bool eval_is_spent(const Evaluator *evaluator)
{
    return !evaluator->exact && evaluator->steps > STEP_BUDGET + (int64_t)VISITS_PER_NODE *
                                                                     evaluator->graph->nodes.count;
}

bool eval_give(Evaluator *evaluator, NodeId node, const Datum *results, int count)
{
    const Graph *graph = evaluator->graph;
    for (int i = 0; i < node_output_count(graph, node); i++) {
        ValueId output = node_output(graph, node, i);
        Datum result = i < count ? results[i] : (Datum){0};
        if (result.kind == DATUM_UNKNOWN && value_is_tensor(graph, output)) {
            if (!eval_note(evaluator, "its shape is guessed",
                           "the tensor that %s gives is not known", node_op_name(graph, node)))
                return false;
            result = eval_guess(evaluator, value_type(graph, output), NULL);
        }
        eval_set(evaluator, output, result);
    }
    return true;
}

static void enter(Evaluator *evaluator, NodeId node)
{
    evaluator->node = node;
    evaluator->overload = NULL;
    if (evaluator->sizes)
        evaluator->sizes->site = node;
}

bool eval_node(Evaluator *evaluator, NodeId node)
{
    const EvalHooks *hooks = &evaluator->hooks;
    enter(evaluator, node);
    evaluator->steps++;
    if (evaluator->repeats == 0)
        evaluator->repeats = 1;

    HookResult taken = hooks->take_over ? hooks->take_over(evaluator, node) : HOOK_DECLINED;
    if (taken == HOOK_FAILED || (taken == HOOK_DECLINED && !eval_dispatch(evaluator, node)))
        return false;
    if (evaluator->node != node)
        enter(evaluator, node);
    if (hooks->after && !hooks->after(evaluator, node))
        return false;

    for (int i = 0; i < node_output_count(evaluator->graph, node); i++) {
        Datum output = eval_output(evaluator, node, i);
        if (output.kind == DATUM_TENSOR && output.tensor->elements)
            elements_watch(evaluator, output.tensor);
    }
    return true;
}

void eval_lay_out_result(Evaluator *evaluator, NodeId group, int index, ValueId value)
{
    const Literal *words = node_attribute(evaluator->graph, group, "striding_outputs_desc");
    if (!words || !datum_has_items(words->datum) || index >= words->datum.list->count)
        return;
    Datum output = eval_get(evaluator, value), word = words->datum.list->items[index];
    if (output.kind != DATUM_TENSOR || word.kind != DATUM_STRING)
        return;
    const Tensor *eager = output.tensor;
    Tensor *written = tensor_new(&evaluator->arena, eager->dtype, eager->rank, eager->sizes);
    written->device = eager->device;
    written->requires_grad = eager->requires_grad;
    written->guessed = eager->guessed;
    written->elements = eager->elements;
    if (written->rank == 4 && strcmp(word.text, "TENSOR_CONT_CHANNELS_LAST") == 0)
        tensor_set_channels_last(written);
    eval_set(evaluator, value, datum_tensor(written));
}

bool eval_subgraph(Evaluator *evaluator, NodeId group)
{
    const Graph *graph = evaluator->graph;
    if (!eval_inner_block(evaluator, group, node_subgraph(graph, group)))
        return false;
    /* Where there is data, it lies as the operators left it. */
    for (int i = 0; !evaluator->exact && i < node_output_count(graph, group); i++)
        eval_lay_out_result(evaluator, group, i, node_output(graph, group, i));
    return true;
}

static void forget_run(Evaluator *evaluator)
{
    arena_reset(&evaluator->arena);
    map_free(&evaluator->attributes);
    map_free(&evaluator->followers);
    map_free(&evaluator->noted);
    evaluator->values.count = 0;
    evaluator->steps = evaluator->assumed = 0;
    evaluator->repeats = 1;
    evaluator->unsure = false;
    evaluator->grad_disabled = evaluator->no_grad;
}

static void admit_argument(Evaluator *evaluator, Datum argument)
{
    /* Then the call was made up, its numbers too. */
    evaluator->unsure |= argument.kind == DATUM_TENSOR && argument.tensor->guessed;
    if (argument.kind == DATUM_TENSOR && argument.tensor->elements)
        elements_watch(evaluator, argument.tensor);
    for (int i = 0; datum_has_items(argument) && i < argument.list->count; i++)
        admit_argument(evaluator, argument.list->items[i]);
}

bool eval_graph(Evaluator *evaluator, const Datum *arguments)
{
    const Graph *graph = evaluator->graph;
    forget_run(evaluator);
    for (int i = 0; i < block_parameter_count(graph, graph->root); i++) {
        Datum argument = datum_copy(&evaluator->arena, arguments[i]);
        admit_argument(evaluator, argument);
        eval_set(evaluator, block_parameter(graph, graph->root, i), argument);
    }
    return eval_block(evaluator, graph->root);
}

bool eval_other_graph(Evaluator *evaluator, const Graph *graph, const Datum *arguments,
                      DatumList *results)
{
    Evaluator outer = *evaluator;
    evaluator->graph = graph;
    memset(&evaluator->values, 0, sizeof evaluator->values);
    for (int i = 0; i < block_parameter_count(graph, graph->root); i++)
        eval_set(evaluator, block_parameter(graph, graph->root, i), arguments[i]);
    bool ran = eval_block(evaluator, graph->root);
    for (int i = 0; ran && i < block_result_count(graph, graph->root); i++)
        datum_append(&evaluator->arena, results,
                     eval_get(evaluator, block_result(graph, graph->root, i)));
    vec_free(&evaluator->values);
    evaluator->graph = outer.graph;
    evaluator->values = outer.values;
    enter(evaluator, outer.node);
    return ran;
}

void evaluator_free(Evaluator *evaluator)
{
    forget_run(evaluator);
    arena_free(&evaluator->arena);
    vec_free(&evaluator->values);
}
