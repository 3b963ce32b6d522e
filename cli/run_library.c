#include "cli/run_library.h"

#include <dlfcn.h>

#include "analysis/compile/checkpoint.h"
#include "cli/library_file.h"
#include "cli/run_answer.h"
#include "ir/text/json.h"

typedef struct {
    Command *command;
    void *handle;
    const StandaloneFunctions *functions;
    Standalone *model;
    const Interface *interface;

    TensorFiles files;
    Map tensors;
    InputData data;
    CallList calls;

    TensorList inputs; /* of the call at hand */
    Snapshots written, kept;
    TensorList outputs;
    double load_ms, run_ms;
} LibraryTask;

static bool check_options(const Options *options, Diagnostic *diagnostic)
{
    const char *option = options->backend && strcmp(options->backend, "llvm") != 0 ? "--backend"
                         : options->check                                          ? "--check"
                         : options->profile                                        ? "--profile"
                         : options->tuned                                          ? "--tuned"
                         : options->pipeline                                       ? "--pipeline"
                         : options->sets.count                                     ? "--set"
                         : options->device                                         ? "--device"
                         : options->from                                           ? "--from"
                         : options->graph.given                                    ? "--graph"
                                                                                   : NULL;
    return !option ||
           diagnose(diagnostic, "%s is for a graph, and a library is compiled already", option);
}

static bool succeeds(LibraryTask *task, IrscopeStatus status)
{
    return status == IRSCOPE_OK ||
           diagnose(&task->command->diagnostic, "%s", task->functions->error());
}

/* Only the inputs are read, since the library has its weights. */
static bool read_tensors(LibraryTask *task)
{
    Command *command = task->command;
    bool ok = true;
    FOR_EACH (path, &command->options.tensors) {
        Map offered = {0};
        int taken = 0;
        ok = ok &&
             checkpoint_read(command->context, *path, &offered, &task->files, &command->diagnostic);
        FOR_EACH (port, &task->interface->ports) {
            const MapEntry *entry = map_find(&offered, port->name, strlen(port->name));
            if (entry && port->kind != PORT_STATE && ++taken)
                map_insert(&task->tensors, entry->key, entry->length)->pointer = entry->pointer;
        }
        if (ok && !taken)
            context_note(command->context, &command->notes,
                         "%s is not used: none of its keys names an input of the library", *path);
        map_free(&offered);
    }
    return ok && tensor_files_load(&task->files, &task->tensors, &command->diagnostic);
}

static Tensor *tensor_of_array(Arena *arena, IrscopeArray array, Diagnostic *diagnostic)
{
    DLDataType dtype = {(uint8_t)(array.dtype >> 8), (uint8_t)array.dtype, 1};
    return tensor_from_dlpack(
        arena, &(DLTensor){array.data, {kDLCPU}, array.rank, dtype, array.sizes}, diagnostic);
}

/* Of the tensors that were given, and else as the library was built. */
static Call make_call(LibraryTask *task)
{
    Arena *arena = &task->command->context->arena;
    Datum call = datum_new_list(arena, DATUM_TUPLE, 0);
    FOR_EACH (port, &task->interface->ports) {
        const MapEntry *given = map_find(&task->tensors, port->name, strlen(port->name));
        DatumKind kind = port->dtype == IRSCOPE_I64   ? DATUM_INT
                         : port->dtype == IRSCOPE_F64 ? DATUM_FLOAT
                                                      : DATUM_BOOL;
        Datum argument = {kind, .integer = size_of(port->ranges[0].example)};
        if (given)
            argument = datum_tensor((Tensor *)given->pointer);
        else if (port->kind == PORT_TENSOR)
            argument = datum_tensor(
                tensor_of_array(arena, port_example(port), &task->command->diagnostic));
        if (port->kind != PORT_STATE)
            datum_append(arena, call.list, argument);
    }
    return (Call){call.list->count, call.list->items};
}

static bool read_calls(LibraryTask *task)
{
    Command *command = task->command;
    Context *context = command->context;
    const Options *options = &command->options;
    const Source *file =
        options->calls ? source_read(context, options->calls, &command->diagnostic) : NULL;
    bool ok = !options->calls ||
              (file && calls_read(context, file, DEVICE_CPU, &task->calls, &command->diagnostic));
    FOR_EACH (text, &options->call)
        ok = ok && calls_read(context, source_from_text(context, "--call", *text, strlen(*text)),
                              DEVICE_CPU, &task->calls, &command->diagnostic);
    if (!task->calls.count)
        vec_push(&task->calls, make_call(task));
    return ok;
}

static const Port *find_input(const Interface *interface, int number)
{
    FOR_EACH (port, &interface->ports) {
        if (port->kind != PORT_STATE && number-- == 0)
            return port;
    }
    return NULL;
}

/* Each tensor and number of an argument becomes a dense tensor with data. */
static bool add_inputs(LibraryTask *task, Datum argument)
{
    Arena *arena = &task->command->context->arena;
    Diagnostic *diagnostic = &task->command->diagnostic;
    const Port *port = find_input(task->interface, task->inputs.count);
    bool ok = true;
    for (int i = 0; ok && datum_has_items(argument) && i < argument.list->count; i++)
        ok = add_inputs(task, argument.list->items[i]);
    if (argument.kind == DATUM_TENSOR) {
        const Tensor *given = argument.tensor;
        Tensor *tensor = tensor_new(arena, given->dtype, given->rank, given->sizes);
        vec_push(&task->inputs, tensor);
        return !port || input_data_tensor(&task->data, tensor, port->name, diagnostic);
    }
    if (datum_is_number(argument)) {
        bool widens = argument.kind == DATUM_INT && port && port->dtype == IRSCOPE_F64;
        Dtype dtype = argument.kind == DATUM_BOOL              ? DTYPE_BOOL
                      : argument.kind == DATUM_FLOAT || widens ? DTYPE_DOUBLE
                                                               : DTYPE_LONG;
        Tensor *tensor = tensor_new(arena, dtype, 0, NULL);
        *tensor->storage = (Storage){arena_alloc(arena, sizeof(int64_t)), sizeof(int64_t)};
        element_store(dtype, tensor->storage->bytes, 0, argument);
        vec_push(&task->inputs, tensor);
    }
    return ok;
}

static bool keep_outputs(LibraryTask *task, const IrscopeArray *arrays)
{
    Diagnostic *diagnostic = &task->command->diagnostic;
    snapshots_free(&task->kept);
    task->outputs.count = 0;
    for (int i = 0; i < task->interface->output_count; i++) {
        const Tensor *output = tensor_of_array(&task->kept.arena, arrays[i], diagnostic);
        if (!output || !(output = snapshot_take(&task->kept, output)))
            return diagnose(diagnostic, "there is not enough memory for a copy of output %d", i);
        vec_push(&task->outputs, output);
    }
    return true;
}

/* An input that it writes to is a copy, so that each run starts from the same data. */
static bool run_once(LibraryTask *task, bool keeps_outputs)
{
    snapshots_free(&task->written);
    Arena *arena = &task->written.arena;
    int count = task->inputs.count, output_count = task->interface->output_count;
    IrscopeArray *arrays = ARENA_NEW(arena, IrscopeArray, count + output_count);
    for (int i = 0; i < count; i++) {
        const Port *port = find_input(task->interface, i);
        const Tensor *input = task->inputs.items[i];
        if (port && port->is_written && !(input = snapshot_take(&task->written, input)))
            return diagnose(&task->command->diagnostic, "there is not enough memory for %s",
                            port->name);
        DLTensor tensor = tensor_to_dlpack(arena, input);
        arrays[i] = (IrscopeArray){port ? (char *)tensor.data + tensor.byte_offset : NULL,
                                   array_dtype(tensor.dtype), tensor.ndim};
        for (int d = 0; d < MIN(tensor.ndim, IRSCOPE_MOST_DIMENSIONS); d++)
            arrays[i].sizes[d] = tensor.shape[d];
    }
    task->functions->seed(task->model, task->data.seed);
    double start = clock_ms();
    IrscopeStatus status =
        task->functions->run(task->model, arrays, count, arrays + count, output_count);
    task->run_ms = clock_ms() - start;
    return succeeds(task, status) && (!keeps_outputs || keep_outputs(task, arrays + count));
}

static bool make_calls(LibraryTask *task)
{
    bool ok = true;
    for (int number = 1; ok && number <= task->calls.count; number++) {
        const Call *call = &task->calls.items[number - 1];
        task->inputs.count = 0;
        for (int i = 0; ok && i < call->count; i++)
            ok = add_inputs(task, call->arguments[i]);
        if (!(ok = ok && run_once(task, true)) && task->calls.count > 1)
            run_blame_call(&task->command->diagnostic, number);
    }
    int64_t repeats = task->command->options.repeat.value;
    double *times = NEW(double, repeats);
    for (int64_t i = 0; ok && i < repeats; i++) {
        ok = run_once(task, false);
        times[i] = task->run_ms;
    }
    task->run_ms = repeats ? timing_median(times, repeats) : task->run_ms;
    free(times);
    return ok;
}

static void answer(const LibraryTask *task, const Options *options, Screen *screen)
{
    if (options->json) {
        cJSON *json = json_new_answer();
        cJSON_AddNumberToObject(json, "compile_ms", 0);
        cJSON_AddNumberToObject(json, "load_ms", task->load_ms);
        cJSON_AddNumberToObject(json, "median_ms", task->run_ms);
        cJSON_AddNumberToObject(json, "kernels", task->interface->kernel_count);
        json_finish(json, &screen->text);
        return;
    }
    run_answer_show_outputs(&task->outputs, options, screen);
    buffer_count(&screen->text, task->interface->kernel_count, "kernel");
    screen_printf(screen, STYLE_PLAIN, ", loaded in %.0f ms; %s took %.3f ms", task->load_ms,
                  options->repeat.given   ? "the median warm run"
                  : task->calls.count > 1 ? "the last call"
                                          : "the first run",
                  task->run_ms);
    screen_newline(screen);
}

static bool execute(LibraryTask *task, const char *path)
{
    Command *command = task->command;
    const Options *options = &command->options;
    double start = clock_ms();
    task->functions =
        library_file_open(command->context, path, &task->handle, &command->diagnostic);
    if (!task->functions || !succeeds(task, task->functions->open(&task->model, 0)))
        return false;
    task->load_ms = clock_ms() - start;
    task->interface = task->functions->describe(task->model);
    task->data = (InputData){&task->tensors, options->seed.given, (uint64_t)options->seed.value};
    if (!read_tensors(task) || !read_calls(task) || !command_check_outputs(command) ||
        !make_calls(task) || (options->out && !run_answer_write_outputs(command, &task->outputs)))
        return false;
    if (task->files.count && task->data.made_up.count)
        context_note(command->context, &command->notes, "--seed made up %s, which no file gave",
                     context_list_names(command->context, &task->data.made_up));
    answer(task, options, &command->answer);
    return true;
}

bool run_library(Command *command, const char *path)
{
    LibraryTask task = {command};
    bool ok = check_options(&command->options, &command->diagnostic) && execute(&task, path);
    if (task.functions)
        task.functions->close(task.model);
    if (task.handle)
        dlclose(task.handle);
    input_data_free(&task.data);
    tensor_files_free(&task.files);
    map_free(&task.tensors);
    vec_free(&task.calls);
    vec_free(&task.inputs);
    vec_free(&task.outputs);
    snapshots_free(&task.written);
    snapshots_free(&task.kept);
    return ok;
}
