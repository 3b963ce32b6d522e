#include "codegen/runtime/runner.h"

#include "codegen/loops/symbols.h"
#include "ir/element.h"

static void forget_run(Runner *runner)
{
    FOR_EACH (dispatch, &runner->recorded)
        kernel_free(&(*dispatch)->kernel);
    runner->recorded.count = 0;
    heap_reset(&runner->heap);
    size_scope_free(&runner->sizes);
}

bool runner_run(Runner *runner, const Datum *arguments, Diagnostic *diagnostic)
{
    Evaluator *evaluator = &runner->evaluator;
    evaluator->graph = runner->graph;
    evaluator->no_grad = runner->no_grad;
    evaluator->diagnostic = diagnostic;
    evaluator->hooks = runner_hooks(runner);
    evaluator->tensors = runner->tensors;
    evaluator->exact = true;
    forget_run(runner);
    collector_start(&runner->collector);
    if (!runner->machine)
        return eval_graph(evaluator, arguments);
    runner->machine->watch = runner->is_profiled || runner->tuning.launch ? runner_watch : NULL;
    runner->machine->watcher = runner;
    Arena *arena = &runner->sizes.arena;
    if (runner->leaves_sizes_open)
        arguments = call_with_symbols(arena, &runner->sizes, runner->graph, arguments,
                                      runner->opens_batch_only);
    int count = block_parameter_count(runner->graph, runner->graph->root);
    Datum call =
        datum_copy(arena, (Datum){DATUM_TUPLE, .list = &(DatumList){(Datum *)arguments, count}});
    runner_hide_elements(call);
    return eval_graph(evaluator, call.list->items);
}

static bool flatten(Runner *runner, Datum result, TensorList *outputs, Diagnostic *diagnostic)
{
    if (datum_has_items(result)) {
        int step = result.kind == DATUM_DICT ? 2 : 1;
        bool ok = true;
        for (int i = step - 1; ok && i < result.list->count; i += step)
            ok = flatten(runner, result.list->items[i], outputs, diagnostic);
        return ok;
    }
    if (datum_is_number(result)) {
        Dtype dtype = result.kind == DATUM_BOOL    ? DTYPE_BOOL
                      : result.kind == DATUM_FLOAT ? DTYPE_DOUBLE
                                                   : DTYPE_LONG;
        Tensor *tensor = tensor_new(&runner->evaluator.arena, dtype, 0, NULL);
        if (!heap_provide(&runner->heap, tensor, diagnostic))
            return false;
        element_store(dtype, tensor->storage->bytes, 0, result);
        result = datum_tensor(tensor);
    }
    if (result.kind == DATUM_TENSOR)
        vec_push(outputs, result.tensor);
    return result.kind == DATUM_TENSOR || result.kind == DATUM_NONE ||
           diagnose_at(diagnostic,
                       node_position(runner->graph, block_tail(runner->graph, runner->graph->root)),
                       "output %d is not a tensor or a number", outputs->count);
}

bool runner_outputs(Runner *runner, TensorList *outputs, Diagnostic *diagnostic)
{
    const Graph *graph = runner->graph;
    bool ok = true;
    for (int i = 0; ok && i < block_result_count(graph, graph->root); i++)
        ok = flatten(runner, eval_get(&runner->evaluator, block_result(graph, graph->root, i)),
                     outputs, diagnostic);
    return ok;
}

bool runner_plan(Runner *runner, const Datum *arguments, const Arguments *given, LaunchPlan *plan,
                 Diagnostic *diagnostic)
{
    TensorList outputs = {0};
    runner->planner = (Planner){plan};
    planner_add_inputs(&runner->planner, given);
    bool ok =
        runner_run(runner, arguments, diagnostic) && runner_outputs(runner, &outputs, diagnostic);
    FOR_EACH (output, &outputs)
        planner_add_output(&runner->planner, *output);
    vec_free(&outputs);
    return planner_finish(&runner->planner) && ok;
}

bool runner_record(Runner *runner, const Datum *arguments, const Arguments *given, LaunchPlan *plan,
                   Diagnostic *diagnostic)
{
    /* With no bytes to look at, nothing that the inputs hold can find its way into the plan. */
    char **hidden = NEW(char *, given->tensors.count);
    for (int i = 0; i < given->tensors.count; i++) {
        hidden[i] = given->tensors.items[i]->storage->bytes;
        given->tensors.items[i]->storage->bytes = NULL;
    }
    runner->is_recording = true;
    bool ok = runner_plan(runner, arguments, given, plan, diagnostic);
    runner->is_recording = false;
    for (int i = given->tensors.count - 1; i >= 0; i--)
        given->tensors.items[i]->storage->bytes = hidden[i];
    free(hidden);
    FOR_EACH (slot, &plan->slots) {
        if (slot->kind == SLOT_LENT) {
            slot->kind = SLOT_CONSTANT;
            slot->bytes = (char *)map_insert(&runner->literals, slot->bytes, slot->size)->key;
        }
    }
    return ok && machine_reserve(runner->machine, plan, diagnostic);
}

void runner_free(Runner *runner)
{
    forget_run(runner);
    vec_free(&runner->recorded);
    heap_free(&runner->heap);
    evaluator_free(&runner->evaluator);
    collector_free(&runner->collector);
    FOR_EACH (bytes, &runner->frozen_bytes)
        free(*bytes);
    vec_free(&runner->frozen_bytes);
    map_free(&runner->literals);
    map_free(&runner->site_numbers);
    arena_free(&runner->frozen_arena);
    vec_free(&runner->sites);
    vec_free(&runner->interpreted);
}
