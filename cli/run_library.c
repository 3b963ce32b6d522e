#include "cli/run_library.h"

#include "analysis/compile/checkpoint.h"
#include "cli/library_caller.h"
#include "cli/run_answer.h"
#include "ir/text/json.h"

typedef struct {
    Command *command;
    LibraryCaller caller;

    TensorFiles files;
    Map tensors;
    InputData data;
    CallList calls;

    double load_ms, run_ms;
} LibraryTask;

static bool check_options(const Options *options, Diagnostic *diagnostic)
{
    const char *option = options->backend && strcmp(options->backend, "llvm") != 0 &&
                                 !backend_is_gpu(options->backend)
                             ? "--backend"
                         : options->check       ? "--check"
                         : options->profile     ? "--profile"
                         : options->tuned       ? "--tuned"
                         : options->pipeline    ? "--pipeline"
                         : options->sets.count  ? "--set"
                         : options->device      ? "--device"
                         : options->from        ? "--from"
                         : options->graph.given ? "--graph"
                                                : NULL;
    return !option ||
           diagnose(diagnostic, "%s is for a graph, and a library is compiled already", option);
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
        FOR_EACH (port, &task->caller.interface->ports) {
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

/* Of the tensors that were given, and else as the library was built. */
static Call make_call(LibraryTask *task)
{
    Arena *arena = &task->command->context->arena;
    Datum call = datum_new_list(arena, DATUM_TUPLE, 0);
    FOR_EACH (port, &task->caller.interface->ports) {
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

/* Each tensor and number of an argument becomes a dense tensor with data. */
static bool add_inputs(LibraryTask *task, Datum argument)
{
    Arena *arena = &task->command->context->arena;
    Diagnostic *diagnostic = &task->command->diagnostic;
    const Port *port = library_caller_next_port(&task->caller);
    bool ok = true;
    for (int i = 0; ok && datum_has_items(argument) && i < argument.list->count; i++)
        ok = add_inputs(task, argument.list->items[i]);
    if (argument.kind == DATUM_TENSOR) {
        const Tensor *given = argument.tensor;
        Tensor *tensor = tensor_new(arena, given->dtype, given->rank, given->sizes);
        vec_push(&task->caller.inputs, tensor);
        return !port || input_data_tensor(&task->data, tensor, port->name, diagnostic);
    }
    if (datum_is_number(argument))
        library_caller_add_number(&task->caller, arena, argument);
    return ok;
}

static bool make_calls(LibraryTask *task)
{
    bool ok = true;
    for (int number = 1; ok && number <= task->calls.count; number++) {
        const Call *call = &task->calls.items[number - 1];
        task->caller.inputs.count = 0;
        for (int i = 0; ok && i < call->count; i++)
            ok = add_inputs(task, call->arguments[i]);
        if (!(ok = ok && library_caller_run(&task->caller, true)) && task->calls.count > 1)
            run_blame_call(&task->command->diagnostic, number);
    }
    int64_t repeats = task->command->options.repeat.value;
    task->run_ms = task->caller.run_ms;
    return ok && (!repeats || library_caller_time(&task->caller, repeats, &task->run_ms));
}

static void answer(const LibraryTask *task, const Options *options, Screen *screen)
{
    if (options->json) {
        cJSON *json = json_new_answer();
        cJSON_AddNumberToObject(json, "compile_ms", 0);
        cJSON_AddNumberToObject(json, "load_ms", task->load_ms);
        cJSON_AddNumberToObject(json, "median_ms", task->run_ms);
        cJSON_AddNumberToObject(json, "kernels", task->caller.interface->kernel_count);
        json_finish(json, &screen->text);
        return;
    }
    run_answer_show_outputs(&task->caller.outputs, options, screen);
    buffer_count(&screen->text, task->caller.interface->kernel_count, "kernel");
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
    if (!library_caller_open(&task->caller, command->context, path))
        return false;
    bool is_for_gpu = task->caller.functions->transport();
    if (options->backend && backend_is_gpu(options->backend) != is_for_gpu)
        return diagnose(&command->diagnostic, "%s was built for %s, and not for --backend %s", path,
                        is_for_gpu ? "a GPU" : "the CPU", options->backend);
    task->load_ms = clock_ms() - start;
    task->data = (InputData){&task->tensors, options->seed.given, (uint64_t)options->seed.value};
    if (!read_tensors(task) || !read_calls(task) || !command_check_outputs(command) ||
        !make_calls(task) ||
        (options->out && !run_answer_write_outputs(command, &task->caller.outputs)))
        return false;
    if (task->files.count && task->data.made_up.count)
        context_note(command->context, &command->notes, "--seed made up %s, which no file gave",
                     context_list_names(command->context, &task->data.made_up));
    answer(task, options, &command->answer);
    return true;
}

bool run_library(Command *command, const char *path)
{
    LibraryTask task = {command, {&command->diagnostic, (uint64_t)command->options.seed.value}};
    bool ok = check_options(&command->options, &command->diagnostic) && execute(&task, path);
    library_caller_free(&task.caller);
    input_data_free(&task.data);
    tensor_files_free(&task.files);
    map_free(&task.tensors);
    vec_free(&task.calls);
    return ok;
}
