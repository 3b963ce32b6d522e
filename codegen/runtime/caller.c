#include "codegen/runtime/caller.h"

#include "analysis/compile/states.h"
#include "analysis/graph/edit.h"
#include "codegen/launch/offload.h"
#include "codegen/runtime/spending.h"

typedef struct {
    char *initial, *current;
    bool is_in_call;
} GpuState;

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

static GpuState *find_state(Caller *caller, const Storage *storage)
{
    uintptr_t key[] = {(uintptr_t)storage->bytes, storage->size};
    MapEntry *entry = map_insert(&caller->states, key, sizeof key);
    if (!entry->pointer)
        entry->pointer = ARENA_NEW(&caller->states.keys, GpuState, 1);
    return (GpuState *)entry->pointer;
}

/* A write that is not foreseen is made too, through the host. */
static void choose_states(Caller *caller, const Call *call)
{
    const Job *job = &caller->session->job;
    MAP_FOR_EACH (entry, &caller->states)
        ((GpuState *)entry->pointer)->is_in_call = false;
    if (call == caller->followed || !graph_writes_tensors(job->input))
        return;
    map_free(&caller->written);
    states_find_written(job->program, job->input, call, &caller->written);
    caller->followed = call;
}

static bool reset_state(Caller *caller, const Storage *storage)
{
    Machine *machine = &caller->session->model.machine;
    Diagnostic *diagnostic = caller->session->diagnostic;
    GpuState *state = find_state(caller, storage);
    size_t size = storage->size;
    if (!state->current &&
        !((state->initial = offload_allocate(machine->offload, size, diagnostic)) &&
          offload_copy(machine, state->initial, storage->bytes, size, TO_GPU, diagnostic) &&
          (state->current = offload_allocate(machine->offload, size, diagnostic))))
        return false;
    state->is_in_call = true;
    return offload_copy(machine, state->current, state->initial, size, WITHIN_GPU, diagnostic);
}

/* The heap swaps a storage's bytes for a copy, until it is reset. */
static bool copy_tensor(Caller *caller, const Tensor *tensor)
{
    const Storage *storage = tensor->storage;
    return map_find(&caller->written, &storage, sizeof(Storage *)) && storage->read_only &&
                   storage->size
               ? reset_state(caller, storage)
               : heap_provide(&caller->heap, tensor, caller->session->diagnostic);
}

static bool copy_tensors(Caller *caller, Datum datum)
{
    bool ok = datum.kind != DATUM_TENSOR || !datum.tensor->storage->bytes ||
              copy_tensor(caller, datum.tensor);
    for (int i = 0; ok && datum_has_items(datum) && i < datum.list->count; i++)
        ok = copy_tensors(caller, datum.list->items[i]);
    return ok;
}

static IrscopeValue value_of(Caller *caller, Datum datum)
{
    Arena *arena = &caller->arena;
    IrscopeValue value = {(IrscopeKind)datum.kind};
    if (datum.kind == DATUM_TENSOR) {
        value.tensor = tensor_to_dlpack(arena, datum.tensor);
        const GpuState *state =
            caller->states.count ? find_state(caller, datum.tensor->storage) : NULL;
        if (state && state->is_in_call) {
            value.tensor.data = state->current;
            value.tensor.device.device_type = kDLCUDA;
        }
        value.requires_grad = datum.tensor->requires_grad;
        value.device = datum.tensor->device;
    } else if (datum_has_items(datum)) {
        IrscopeValue *items = ARENA_NEW(arena, IrscopeValue, datum.list->count);
        for (; value.count < datum.list->count; value.count++)
            items[value.count] = value_of(caller, datum.list->items[value.count]);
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
    if (session->model.machine.offload)
        choose_states(caller, call);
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
            inputs[count++] = value_of(caller, call->arguments[i]);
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

/* One that is a view of a state is on the GPU. */
static const Tensor *fetch_output(Caller *caller, const DLTensor *output)
{
    IrscopeModel *model = &caller->session->model;
    Tensor *tensor =
        tensor_from_anywhere(&caller->arena, output, model->arguments.gpu, model->diagnostic);
    if (!tensor || output->device.device_type != kDLCUDA)
        return tensor;
    tensor->storage->bytes = NULL;
    return heap_provide(&caller->heap, tensor, model->diagnostic) &&
                   offload_copy(&model->machine, tensor->storage->bytes, output->data,
                                tensor->storage->size, FROM_GPU, model->diagnostic)
               ? tensor
               : NULL;
}

bool caller_collect(Caller *caller)
{
    Diagnostic *diagnostic = caller->session->diagnostic;
    snapshots_free(&caller->snapshots);
    caller->outputs.count = 0;
    for (int i = 0; i < caller->given.count; i++) {
        const Tensor *given = fetch_output(caller, &caller->given.tensors[i]);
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
    map_free(&caller->written);
    map_free(&caller->states);
}
