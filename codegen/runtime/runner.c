#include "codegen/runtime/runner.h"

#include "analysis/weights.h"
#include "codegen/runtime/data.h"
#include "codegen/runtime/interpreter.h"
#include "codegen/symbols.h"

/* The abstract interpreter decides branches and sizes from the elements of small tensors. */
static void reveal_elements(Evaluator *evaluator, Tensor *tensor)
{
    int64_t count = tensor_numel(tensor).value;
    if (count > SMALL_TENSOR_LIMIT || !tensor->storage->bytes ||
        !element_is_supported(tensor->dtype))
        return;
    Datum *elements = ARENA_NEW(&evaluator->arena, Datum, count);
    Cursor reader;
    cursor_start(&reader, tensor, tensor);
    for (int64_t i = 0; i < count; i++)
        elements[i] = cursor_read(&reader);
    tensor->elements = elements;
}

/* What the call's data decides must be a kernel's work, or a tape would have it built in. */
static void hide_elements(Datum datum)
{
    if (datum.kind == DATUM_TENSOR)
        datum.tensor->elements = NULL;
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        hide_elements(datum.list->items[i]);
}

/* Whether the node may want numbers out of its tensors, as item() and a branch do. */
static bool reads_on_host(const Runner *runner, NodeId node)
{
    if (!runner->machine || runner->tape_state == TAPE_RECORDING || runner->collector.group)
        return !runner->machine;
    const Overload *overload = node_overload(runner->evaluator.graph, node);
    return !overload || overload_work(overload) != WORK_POINTWISE;
}

static bool recall_frozen(Runner *runner, NodeId node)
{
    Evaluator *evaluator = &runner->evaluator;
    const Graph *graph = evaluator->graph;
    const Datum *known = node_is_frozen(graph, node) && !runner->audit
                             ? runner_site(runner, graph, node)->frozen
                             : NULL;
    for (int i = 0; known && i < node_output_count(graph, node); i++)
        eval_set(evaluator, node_output(graph, node, i), datum_copy(&evaluator->arena, known[i]));
    return known;
}

static void keep_frozen(Runner *runner, NodeId node)
{
    Datum *kept =
        ARENA_NEW(&runner->frozen_arena, Datum, node_output_count(runner->evaluator.graph, node));
    for (int i = 0; i < node_output_count(runner->evaluator.graph, node); i++) {
        Datum output = eval_output(&runner->evaluator, node, i);
        if (output.kind == DATUM_TENSOR) {
            vec_push(&runner->frozen_bytes, heap_release(&runner->heap, output.tensor->storage));
            output.tensor->storage->read_only = true;
        }
        kept[i] = datum_detach(&runner->frozen_arena, output);
    }
    runner_site(runner, runner->evaluator.graph, node)->frozen = kept;
}

static HookResult before_node(Evaluator *evaluator, NodeId node)
{
    Runner *runner = evaluator->hooks.state;
    if (runner->tape_state == TAPE_RECORDING)
        progress_report(runner->progress, "kernels compiled", runner->machine->kernel_count);
    else
        progress_report(runner->progress, runner->machine ? "nodes run" : "nodes interpreted",
                        evaluator->steps);
    if (runner->machine) {
        collector_enter(&runner->collector, evaluator, node);
        if (recall_frozen(runner, node))
            return HOOK_DONE; /* a group then ends with no members */
    }
    for (int i = 0, count = reads_on_host(runner, node)
                                ? node_input_count(runner->evaluator.graph, node)
                                : 0;
         i < count; i++) {
        Datum input = eval_input(evaluator, node, i);
        if (input.kind == DATUM_TENSOR)
            reveal_elements(evaluator, input.tensor);
    }
    return runner_delegate(runner, node);
}

/* Gives data to a weight or a tensor constant that has none yet. */
static bool supply_stored(Runner *runner, NodeId node)
{
    const Graph *graph = runner->evaluator.graph;
    Evaluator *evaluator = &runner->evaluator;
    OpKind kind = node_kind(graph, node);
    if ((kind != PRIM_CONSTANT && kind != PRIM_GET_ATTR) || node_output_count(graph, node) != 1)
        return true;
    Datum stored = eval_output(evaluator, node, 0);
    if (stored.kind != DATUM_TENSOR || stored.tensor->storage->bytes)
        return true;
    const char *path = kind == PRIM_GET_ATTR ? eval_attribute_path(evaluator, node) : NULL;
    const char *name = path ? path : value_name(graph, node_output(graph, node, 0));
    if (supply_tensor(runner->supply, stored.tensor, name ? name : "", evaluator->diagnostic))
        return true;
    evaluator->diagnostic->position = node_position(graph, node);
    return false;
}

static bool has_unknown_output(const Evaluator *evaluator, NodeId node)
{
    FOR_EACH_OUTPUT (output, evaluator->graph, node) {
        if (evaluator->overload && !eval_get(evaluator, output).kind)
            return true;
    }
    return false;
}

/* A new storage has its size before it has bytes, so that views of it can be checked. */
static bool check_outputs(const Runner *runner, NodeId node)
{
    const Evaluator *evaluator = &runner->evaluator;
    FOR_EACH_OUTPUT (output, runner->evaluator.graph, node) {
        Datum result = eval_get(evaluator, output);
        const Owner *owner = result.kind == DATUM_TENSOR
                                 ? collector_owner(&runner->collector, result.tensor->storage)
                                 : NULL;
        if (owner && evaluator->overload && !result.tensor->storage->bytes)
            result.tensor->storage->size = heap_span(owner->tensor);
    }
    return interpreter_check_bounds(evaluator, node);
}

/* What a member makes for the graph outside must lie as its group says, before anything reads it.
 */
static void lay_out_results(Runner *runner, NodeId node)
{
    Evaluator *evaluator = &runner->evaluator;
    const Graph *graph = evaluator->graph;
    NodeId group = runner->collector.group;
    if (!group || node_kind(graph, group) != PRIM_TENSOR_EXPR_GROUP)
        return;
    for (int i = 0; i < node_output_count(graph, group); i++) {
        ValueId value = block_result(graph, node_subgraph(graph, group), i);
        Datum result = eval_get(evaluator, value);
        if (value_node(graph, value) == node && evaluator->overload &&
            result.kind == DATUM_TENSOR &&
            !collector_owner(&runner->collector, result.tensor->storage))
            eval_lay_out_result(evaluator, group, i, value);
    }
}

static bool compile_node(Runner *runner, NodeId node)
{
    Evaluator *evaluator = &runner->evaluator;
    Batch batch;
    if (runner->tape_state == TAPE_RECORDING && has_unknown_output(evaluator, node))
        return false;
    if (node_kind(runner->evaluator.graph, node) == PRIM_GET_ATTR &&
        node_output_count(runner->evaluator.graph, node))
        hide_elements(eval_output(evaluator, node, 0));
    lay_out_results(runner, node);
    bool ends_batch = collector_leave(&runner->collector, evaluator, node, &batch);
    if (!check_outputs(runner, node) || (ends_batch && !runner_dispatch(runner, &batch)))
        return false;
    if (ends_batch && node_is_frozen(runner->evaluator.graph, node))
        keep_frozen(runner, node);
    return true;
}

static bool after_node(Evaluator *evaluator, NodeId node)
{
    Runner *runner = evaluator->hooks.state;
    if (!supply_stored(runner, node) ||
        !(runner->machine ? compile_node(runner, node)
                          : interpreter_fill(evaluator, &runner->heap, node)))
        return false;
    if (runner->audit && !runner->machine)
        runner->audit->after_node(runner->audit->state, evaluator, node);
    /* A loop makes new tensors on every trip. Those in attributes, and those of the plans around a
     * fallback's, are out of the sweep's sight. */
    if (heap_wants_sweep(&runner->heap) && !runner->sets_attributes &&
        evaluator->graph == runner->graph && runner->tape_state != TAPE_RECORDING)
        heap_sweep(&runner->heap, evaluator->values.items, evaluator->values.count);
    runner->sets_attributes |= node_kind(runner->evaluator.graph, node) == PRIM_SET_ATTR;
    return true;
}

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
    hide_elements(call);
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
    evaluator->hooks = (EvalHooks){runner, before_node, after_node};
    evaluator->tensors = runner->tensors;
    evaluator->exact = true;
    heap_reset(&runner->output_heap);
    if (runner->audit) {
        runner->tape_state = TAPE_UNUSABLE;
        runner->last_call = NULL;
    } else if (runner->machine && !is_repeat) {
        thaw_if_weights_changed(runner, arguments);
        record_tape(runner, arguments);
    }
    if (runner->tape_state != TAPE_READY)
        return follow_call(runner, arguments);
    if (!runner->is_profiled && !runner->coach.launch)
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
