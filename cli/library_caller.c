#include "cli/library_caller.h"

#include <dlfcn.h>

#include "cli/library_file.h"
#include "ir/element.h"

static bool succeeds(LibraryCaller *caller, IrscopeStatus status)
{
    return status == IRSCOPE_OK || diagnose(caller->diagnostic, "%s", caller->functions->error());
}

bool library_caller_open(LibraryCaller *caller, Context *context, const char *path)
{
    caller->functions = library_file_open(context, path, &caller->handle, caller->diagnostic);
    if (!caller->functions || !succeeds(caller, caller->functions->open(&caller->model, 0)))
        return false;
    caller->interface = caller->functions->describe(caller->model);
    return true;
}

Tensor *tensor_of_array(Arena *arena, IrscopeArray array, Diagnostic *diagnostic)
{
    DLDataType dtype = {(uint8_t)(array.dtype >> 8), (uint8_t)array.dtype, 1};
    return tensor_from_dlpack(
        arena, &(DLTensor){array.data, {kDLCPU}, array.rank, dtype, array.sizes}, diagnostic);
}

static const Port *find_input(const Interface *interface, int number)
{
    FOR_EACH (port, &interface->ports) {
        if (port->kind != PORT_STATE && number-- == 0)
            return port;
    }
    return NULL;
}

const Port *library_caller_next_port(const LibraryCaller *caller)
{
    return find_input(caller->interface, caller->inputs.count);
}

void library_caller_add_number(LibraryCaller *caller, Arena *arena, Datum number)
{
    const Port *port = library_caller_next_port(caller);
    bool widens = number.kind == DATUM_INT && port && port->dtype == IRSCOPE_F64;
    Dtype dtype = number.kind == DATUM_BOOL              ? DTYPE_BOOL
                  : number.kind == DATUM_FLOAT || widens ? DTYPE_DOUBLE
                                                         : DTYPE_LONG;
    Tensor *tensor = tensor_new(arena, dtype, 0, NULL);
    *tensor->storage = (Storage){arena_alloc(arena, sizeof(int64_t)), sizeof(int64_t)};
    element_store(dtype, tensor->storage->bytes, 0, number);
    vec_push(&caller->inputs, tensor);
}

static bool report(LibraryCaller *caller)
{
    return succeeds(caller, IRSCOPE_GPU_FAILED);
}

/* Replaces an output's address on a GPU with that of a copy on the host. */
static bool fetch(LibraryCaller *caller, IrscopeArray *array)
{
    const StandaloneTransport *transport = caller->functions->transport();
    if (!transport)
        return true;
    IrscopeArray there = *array;
    array->data = arena_alloc(&caller->written.arena, array_bytes(array));
    return transport->fetch(caller->model, array->data, &there) || report(caller);
}

static bool keep_outputs(LibraryCaller *caller, IrscopeArray *arrays)
{
    Diagnostic *diagnostic = caller->diagnostic;
    snapshots_free(&caller->kept);
    caller->outputs.count = 0;
    for (int i = 0; i < caller->interface->output_count; i++) {
        if (!fetch(caller, &arrays[i]))
            return false;
        const Tensor *output = tensor_of_array(&caller->kept.arena, arrays[i], diagnostic);
        if (!output || !(output = snapshot_take(&caller->kept, output)))
            return diagnose(diagnostic, "there is not enough memory for a copy of output %d", i);
        vec_push(&caller->outputs, output);
    }
    return true;
}

bool library_caller_run(LibraryCaller *caller, bool keeps_outputs)
{
    snapshots_free(&caller->written);
    Arena *arena = &caller->written.arena;
    const StandaloneTransport *transport = caller->functions->transport();
    int count = caller->inputs.count, output_count = caller->interface->output_count;
    IrscopeArray *arrays = ARENA_NEW(arena, IrscopeArray, count + output_count);
    for (int i = 0; i < count; i++) {
        const Port *port = find_input(caller->interface, i);
        const Tensor *input = caller->inputs.items[i];
        if (port && port->is_written && !(input = snapshot_take(&caller->written, input)))
            return diagnose(caller->diagnostic, "there is not enough memory for %s", port->name);
        DLTensor tensor = tensor_to_dlpack(arena, input);
        arrays[i] = (IrscopeArray){port ? (char *)tensor.data + tensor.byte_offset : NULL,
                                   array_dtype(tensor.dtype), tensor.ndim};
        for (int d = 0; d < MIN(tensor.ndim, IRSCOPE_MOST_DIMENSIONS); d++)
            arrays[i].sizes[d] = tensor.shape[d];
        if (transport && port && port->kind == PORT_TENSOR &&
            tensor.ndim <= IRSCOPE_MOST_DIMENSIONS &&
            !transport->send(caller->model, i, &arrays[i]))
            return report(caller);
    }
    if (transport && !transport->wait(caller->model))
        return report(caller);
    caller->functions->seed(caller->model, caller->seed);
    double start = clock_ms();
    IrscopeStatus status =
        caller->functions->run(caller->model, arrays, count, arrays + count, output_count);
    if (transport && status == IRSCOPE_OK && !transport->wait(caller->model))
        return report(caller);
    caller->run_ms = clock_ms() - start;
    return succeeds(caller, status) && (!keeps_outputs || keep_outputs(caller, arrays + count));
}

bool library_caller_time(LibraryCaller *caller, int64_t count, double *median_ms)
{
    double *times = NEW(double, count);
    bool ok = true;
    for (int64_t i = 0; ok && i < count; i++) {
        ok = library_caller_run(caller, false);
        times[i] = caller->run_ms;
    }
    *median_ms = timing_median(times, count);
    free(times);
    return ok;
}

void library_caller_free(LibraryCaller *caller)
{
    if (caller->functions)
        caller->functions->close(caller->model);
    if (caller->handle)
        dlclose(caller->handle);
    vec_free(&caller->inputs);
    vec_free(&caller->outputs);
    snapshots_free(&caller->written);
    snapshots_free(&caller->kept);
}
