#include "codegen/runtime/runner.h"

#include "analysis/graph/weights.h"
#include "codegen/loops/symbols.h"
#include "codegen/reference/data.h"

static bool follow_call(Runner *runner, const Datum *arguments)
{
    int count = block_parameter_count(runner->graph, runner->graph->root);
    tape_clear(&runner->tape);
    heap_reset(&runner->heap);
    size_scope_free(&runner->sizes);
    collector_start(&runner->collector);
    if (!runner->machine)
        return eval_graph(&runner->evaluator, arguments);
    Arena *arena = &runner->sizes.arena;
    if (runner->leaves_sizes_open)
        arguments = call_with_symbols(arena, &runner->sizes, runner->graph, arguments,
                                      runner->opens_batch_only);
    Datum call =
        datum_copy(arena, (Datum){DATUM_TUPLE, .list = &(DatumList){(Datum *)arguments, count}});
    runner_hide_elements(call);
    return eval_graph(&runner->evaluator, call.list->items);
}

/* Any failure here only means that the call runs without a tape, and reports its errors then. */
static void record_tape(Runner *runner, const Datum *arguments)
{
    const Graph *graph = runner->graph;
    Tape *tape = &runner->tape;
    Diagnostic *diagnostic = runner->evaluator.diagnostic;
    double start = machine_clock_ms(runner->machine);
    runner->tape_state = TAPE_RECORDING;
    runner->last_call = arguments;
    bool is_ready = follow_call(runner, arguments);
    int count = block_result_count(graph, graph->root);
    Datum *results = ARENA_NEW(&runner->evaluator.arena, Datum, count);
    for (int i = 0; i < count; i++)
        results[i] = eval_get(&runner->evaluator, block_result(graph, graph->root, i));
    is_ready = is_ready && tape_plan(tape, &runner->heap, results, count, diagnostic) &&
               machine_load_tape(runner->machine, tape->launches.items, tape->launches.count,
                                 &tape->workspace, diagnostic);
    runner->tape_state = is_ready ? TAPE_READY : TAPE_UNUSABLE;
    runner->machine->compile_ms += machine_clock_ms(runner->machine) - start;
}

static bool is_same_tensor(Datum a, Datum b)
{
    return a.kind == DATUM_TENSOR && b.kind == DATUM_TENSOR && a.tensor->dtype == b.tensor->dtype &&
           tensor_same_sizes(a.tensor, b.tensor) &&
           memcmp(a.tensor->strides, b.tensor->strides, sizeof(Size) * (size_t)a.tensor->rank) == 0;
}

/* An input's data goes by its name and type. One that was taken for a weight may yet change. */
static void thaw_if_weights_changed(Runner *runner, const Datum *arguments)
{
    const Graph *graph = runner->graph;
    bool changed = false;
    for (int i = 0; runner->frozen_call && i < block_parameter_count(graph, graph->root); i++)
        changed |= input_is_weight(graph, block_parameter(graph, graph->root, i)) &&
                   !is_same_tensor(arguments[i], runner->frozen_call[i]);
    for (int i = 0; changed && i < runner->sites.count; i++)
        runner->sites.items[i].frozen = NULL;
    runner->frozen_call = arguments;
}

bool runner_run(Runner *runner, const Datum *arguments, Diagnostic *diagnostic)
{
    Evaluator *evaluator = &runner->evaluator;
    bool is_repeat =
        runner->last_call && arguments == runner->last_call && evaluator->graph == runner->graph;
    evaluator->graph = runner->graph;
    evaluator->no_grad = runner->no_grad;
    evaluator->diagnostic = diagnostic;
    evaluator->hooks = runner_hooks(runner);
    evaluator->tensors = runner->tensors;
    evaluator->exact = true;
    heap_reset(&runner->output_heap);
    if (runner->check) {
        runner->tape_state = TAPE_UNUSABLE;
        runner->last_call = NULL;
    } else if (runner->machine && !is_repeat) {
        thaw_if_weights_changed(runner, arguments);
        record_tape(runner, arguments);
    }
    if (runner->tape_state != TAPE_READY)
        return follow_call(runner, arguments);
    if (!runner->is_profiled && !runner->tuning.launch)
        return machine_run(runner->machine, runner->tape.launches.items,
                           runner->tape.launches.count, diagnostic);
    FOR_EACH (launch, &runner->tape.launches) {
        if (!runner_launch(runner, launch))
            return false;
    }
    return true;
}

static bool collect(Runner *runner, Datum result, TensorList *outputs, Diagnostic *diagnostic)
{
    Arena *arena = &runner->evaluator.arena;
    if (datum_has_items(result)) {
        int step = result.kind == DATUM_DICT ? 2 : 1;
        bool ok = true;
        for (int i = step - 1; ok && i < result.list->count; i += step)
            ok = collect(runner, result.list->items[i], outputs, diagnostic);
        return ok;
    }
    if (result.kind != DATUM_TENSOR && !datum_is_number(result))
        return result.kind == DATUM_NONE ||
               diagnose_at(
                   diagnostic,
                   node_position(runner->graph, block_tail(runner->graph, runner->graph->root)),
                   "output %d is not a tensor or a number", outputs->count);
    const Tensor *from = result.kind == DATUM_TENSOR ? result.tensor : NULL;
    Dtype scalar = result.kind == DATUM_BOOL    ? DTYPE_BOOL
                   : result.kind == DATUM_FLOAT ? DTYPE_DOUBLE
                                                : DTYPE_LONG;
    Tensor *copy = from ? tensor_new(arena, from->dtype, from->rank, from->sizes)
                        : tensor_new(arena, scalar, 0, NULL);
    if (!heap_provide(&runner->output_heap, copy, diagnostic) ||
        (from && runner->tape_state == TAPE_READY &&
         !machine_fetch(runner->machine, from->storage, diagnostic)))
        return false;
    if (from)
        data_copy(copy, from);
    else
        element_store(scalar, copy->storage->bytes, 0, result);
    vec_push(outputs, copy);
    return true;
}

bool runner_outputs(Runner *runner, TensorList *outputs, Diagnostic *diagnostic)
{
    const Graph *graph = runner->graph;
    bool ok = true;
    for (int i = 0; ok && i < block_result_count(graph, graph->root); i++)
        ok = collect(runner, eval_get(&runner->evaluator, block_result(graph, graph->root, i)),
                     outputs, diagnostic);
    if (runner->tape_state != TAPE_READY)
        heap_reset(&runner->heap);
    return ok;
}

void runner_free(Runner *runner)
{
    tape_clear(&runner->tape);
    heap_free(&runner->heap);
    heap_free(&runner->output_heap);
    evaluator_free(&runner->evaluator);
    size_scope_free(&runner->sizes);
    collector_free(&runner->collector);
    FOR_EACH (bytes, &runner->frozen_bytes)
        free(*bytes);
    vec_free(&runner->frozen_bytes);
    map_free(&runner->site_numbers);
    arena_free(&runner->frozen_arena);
    vec_free(&runner->sites);
    vec_free(&runner->interpreted);
}
