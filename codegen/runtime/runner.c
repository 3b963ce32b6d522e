#include "codegen/runtime/runner.h"

#include "analysis/compile/baked_sizes.h"
#include "analysis/graph/weights.h"
#include "codegen/loops/symbols.h"
#include "codegen/runtime/prepare.h"
#include "ir/element.h"

static void forget_run(Runner *runner)
{
    FOR_EACH (dispatch, &runner->recorded)
        kernel_free(&(*dispatch)->kernel);
    runner->recorded.count = 0;
    heap_reset(&runner->heap);
    size_scope_free(&runner->sizes);
    map_free(&runner->draws.counts);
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
    runner->draws = (Draws){runner->seed};
    evaluator->draws = &runner->draws;
    collector_start(&runner->collector);
    if (!runner->machine)
        return eval_graph(evaluator, arguments);
    runner->machine->watch = runner->is_profiled || runner->tuning.launch ? runner_watch : NULL;
    runner->machine->watcher = runner;
    Arena *arena = &runner->sizes.arena;
    if (runner->leaves_sizes_open)
        arguments = call_with_symbols(arena, &runner->sizes, runner->graph, arguments,
                                      runner->opens_batch_only);
    runner->traced = arguments;
    int count = block_parameter_count(runner->graph, runner->graph->root);
    /* The plan keeps the graph's conditions as guards, unless the user's own calls break them. */
    const char *misfit = runner->is_recording && !runner->program->misfit
                             ? program_misfit(runner->program, &(Call){count, arguments})
                             : NULL;
    if (misfit)
        return diagnose(diagnostic, "%s", misfit);
    Datum call =
        datum_copy(arena, (Datum){DATUM_TUPLE, .list = &(DatumList){(Datum *)arguments, count}});
    runner_hide_elements(call);
    return eval_graph(evaluator, call.list->items);
}

void runner_store_numbers(Runner *runner, const Tensor *tensor)
{
    for (int64_t i = 0; i < tensor_numel(tensor).value; i++) {
        Datum number = tensor->elements[i];
        element_store(tensor->dtype, tensor->storage->bytes, i,
                      number.kind == DATUM_INT ? datum_int(number.integer.value) : number);
    }
    if (runner->is_recording)
        planner_add_numbers(&runner->planner, tensor);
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
        tensor->elements = arena_copy(&runner->evaluator.arena, &result, sizeof result);
        runner_store_numbers(runner, tensor);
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

/* In the order of Arguments.numbers. An int that the graph takes as a float or a bool is fixed. */
static void list_numbers(Datum given, Datum traced, SizeArray *numbers)
{
    if (given.kind == DATUM_INT)
        vec_push(numbers, traced.kind == DATUM_INT ? traced.integer : given.integer);
    for (int d = 0; given.kind == DATUM_TENSOR && d < given.tensor->rank; d++)
        vec_push(numbers, traced.tensor->sizes[d]);
    for (int d = 0; given.kind == DATUM_TENSOR && d < given.tensor->rank; d++)
        vec_push(numbers, traced.tensor->strides[d]);
    for (int i = 0; datum_has_items(given) && i < given.list->count; i++)
        list_numbers(given.list->items[i], traced.list->items[i], numbers);
}

static void list_traced(const Runner *runner, const Arguments *given, SizeArray *numbers)
{
    const Graph *graph = runner->program->graph;
    int count = block_parameter_count(graph, graph->root), taken = 0;
    for (int i = program_has_self(runner->program); i < count; i++) {
        if (!input_is_weight(graph, block_parameter(graph, graph->root, i)))
            list_numbers(given->inputs.items[taken++], runner->traced[i], numbers);
    }
}

void runner_explain_failure(Runner *runner, const Arguments *given, Sizing *sizing)
{
    SizingBuilder builder = {sizing};
    SizeArray numbers = {0};
    list_traced(runner, given, &numbers);
    sizing_begin(&builder, &numbers, &runner->sizes);
    sizing_end(&builder);
    vec_free(&numbers);
}

bool runner_plan(Runner *runner, const Datum *arguments, const Arguments *given, LaunchPlan *plan,
                 Diagnostic *diagnostic)
{
    TensorList outputs = {0};
    runner->planner = (Planner){plan};
    runner->seed = vec_last(&given->tensors);
    planner_add_inputs(&runner->planner, given);
    bool ok =
        runner_run(runner, arguments, diagnostic) && runner_outputs(runner, &outputs, diagnostic);
    FOR_EACH (output, &outputs)
        planner_add_output(&runner->planner, *output);
    vec_free(&outputs);
    SizeArray numbers = {0};
    if (ok && runner->is_recording) {
        list_traced(runner, given, &numbers);
        planner_guard(&runner->planner, &numbers,
                      runner->plans_other_sizes ? &runner->sizes : NULL);
    }
    vec_free(&numbers);
    runner->lacks_memory = !planner_finish(&runner->planner) && ok;
    return runner->lacks_memory ? diagnose(diagnostic, "it needs more memory than the machine has")
                                : ok;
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
    FOR_EACH (launch, &plan->launches)
        ok = ok && launch_link(runner->machine, launch, diagnostic);
    arguments_locate(given, plan);
    runner->lacks_memory |= ok && !machine_reserve(runner->machine, plan, diagnostic);
    return ok && !runner->lacks_memory;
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
