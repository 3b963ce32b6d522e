#include "codegen/runtime/caller.h"

#include "analysis/graph/edit.h"
#include "codegen/runtime/spending.h"

static void find_written(Caller *caller)
{
    const Graph *graph = caller->session->job.input;
    Aliases aliases;
    aliases_analyse(&aliases, graph, ALIASES_ACTUAL);
    caller->may_be_written = NEW(bool, block_parameter_count(graph, graph->root));
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root))
        caller->may_be_written[graph_value(graph, input)->index] =
            value_is_tensor(graph, input) ? alias_is_written(&aliases, input)
                                          : graph_writes_tensors(graph);
    aliases_free(&aliases);
}

/* The heap swaps a storage's bytes for a copy, until it is reset. */
static bool copy_tensors(Caller *caller, Datum datum)
{
    bool ok = datum.kind != DATUM_TENSOR || !datum.tensor->storage->bytes ||
              heap_provide(&caller->heap, datum.tensor, caller->session->diagnostic);
    for (int i = 0; ok && datum_has_items(datum) && i < datum.list->count; i++)
        ok = copy_tensors(caller, datum.list->items[i]);
    return ok;
}

static IrscopeValue value_of(Arena *arena, Datum datum)
{
    IrscopeValue value = {(IrscopeKind)datum.kind};
    if (datum.kind == DATUM_TENSOR) {
        value.tensor = tensor_to_dlpack(arena, datum.tensor);
        value.requires_grad = datum.tensor->requires_grad;
        value.device = datum.tensor->device;
    } else if (datum_has_items(datum)) {
        IrscopeValue *items = ARENA_NEW(arena, IrscopeValue, datum.list->count);
        for (; value.count < datum.list->count; value.count++)
            items[value.count] = value_of(arena, datum.list->items[value.count]);
        value.items = items;
    } else if (datum_is_number(datum)) {
        value.integer = datum.integer.value; /* or a real's bits */
    } else {
        value.text = datum.text;
    }
    return value;
}

static void *allocate(void *state, size_t size)
{
    Caller *caller = state;
    Tensor *block = tensor_new(&caller->arena, DTYPE_BYTE, 1, (Size[]){size_of((int64_t)size)});
    return heap_provide(&caller->heap, block, caller->session->diagnostic) ? block->storage->bytes
                                                                           : NULL;
}

static double spent_ms(const IrscopeModel *model)
{
    IrscopeStatistics statistics = irscope_statistics(model);
    return clock_ms() - statistics.compile_ms - statistics.copy_ms;
}

/* An error is in the session's diagnostic too, with its file. */
static bool make_call(Caller *caller, const Call *call, bool prepares)
{
    Session *session = caller->session;
    if (!caller->may_be_written)
        find_written(caller);
    heap_reset(&caller->heap);
    arena_reset(&caller->arena);
    session_set_constants(session, call->arguments);
    for (int i = 0; i < call->count; i++) {
        if (caller->may_be_written[i] && session_takes_input(session, i) &&
            !copy_tensors(caller, call->arguments[i]))
            return false;
    }
    IrscopeValue *inputs = ARENA_NEW(&caller->arena, IrscopeValue, call->count);
    int count = 0;
    for (int i = 0; i < call->count; i++) {
        if (session_takes_input(session, i))
            inputs[count++] = value_of(&caller->arena, call->arguments[i]);
    }
    IrscopeError error;
    irscope_seed(&session->model, caller->seed);
    if (prepares && !irscope_prepare(&session->model, inputs, count, &error))
        return false;
    if (prepares && caller->spends_weights)
        spend_weights(session, call);
    caller->given = (IrscopeOutputs){allocate, caller};
    double start = spent_ms(&session->model);
    bool ran = irscope_run(&session->model, inputs, count, &caller->given, &error);
    caller->run_ms = spent_ms(&session->model) - start;
    return ran;
}

bool caller_run(Caller *caller, const Call *call)
{
    return make_call(caller, call, false);
}

bool caller_warm(Caller *caller, const Call *call)
{
    do {
        if (!make_call(caller, call, true))
            return false;
    } while (irscope_statistics(&caller->session->model).is_profiling);
    return true;
}

bool caller_time(Caller *caller, const Call *call, int64_t count, double *median_ms)
{
    Session *session = caller->session;
    double *times = NEW(double, count);
    bool ran = true;
    for (int64_t i = 0; ran && i < count; i++) {
        progress_report(session->progress, "runs timed", i);
        ran = caller_run(caller, call);
        times[i] = caller->run_ms;
    }
    if (backend_is_gpu(session->backend) && !irscope_statistics(&session->model).was_planned)
        context_note(session->job.input->context, session->notes,
                     "the time includes copies to and from the GPU around each kernel, since the "
                     "call cannot be planned ahead or its plan does not fit there");
    *median_ms = timing_median(times, count);
    free(times);
    return ran;
}

/* Or a training step would hold all its gradients twice. */
static void free_after_last_use(Caller *caller, int output)
{
    enum { LARGE_SIZE = 1 << 20 };
    const DLTensor *given = caller->given.tensors;
    if (tensor_span(vec_last(&caller->outputs)) < LARGE_SIZE)
        return;
    for (int i = output + 1; i < caller->given.count; i++) {
        if (given[i].data == given[output].data)
            return;
    }
    FOR_EACH (loan, &caller->heap.loans) {
        if (loan->storage->bytes == given[output].data && !loan->before.bytes) {
            free(heap_release(&caller->heap, loan->storage));
            return;
        }
    }
}

bool caller_collect(Caller *caller)
{
    Diagnostic *diagnostic = caller->session->diagnostic;
    snapshots_free(&caller->snapshots);
    caller->outputs.count = 0;
    for (int i = 0; i < caller->given.count; i++) {
        const Tensor *given =
            tensor_from_dlpack(&caller->arena, &caller->given.tensors[i], diagnostic);
        const Tensor *copy = given ? snapshot_take(&caller->snapshots, given) : NULL;
        if (!copy)
            return given &&
                   diagnose(diagnostic, "there is not enough memory for a copy of output %d", i);
        vec_push(&caller->outputs, copy);
        free_after_last_use(caller, i);
    }
    heap_reset(&caller->heap);
    return true;
}

void caller_free(Caller *caller)
{
    heap_free(&caller->heap);
    arena_free(&caller->arena);
    snapshots_free(&caller->snapshots);
    vec_free(&caller->outputs);
    free(caller->may_be_written);
}
