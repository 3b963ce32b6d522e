/* irrun: compile a graph and run it. */
#include "cli/input.h"
#include "codegen/runtime/data.h"
#include "codegen/runtime/session.h"
#include "ir/text/json.h"
#include "ir/text/safetensors.h"

enum { REPEAT_LIMIT = 1000000, SHOWN_OUTPUTS = 12 };

typedef struct {
    Command *command;
    Input input;
    Supply supply;
    Session session, reference;
    double median_ms;
    StringList failures;
} Task;

static bool wants_interpreter(const Options *options)
{
    return options->backend && strcmp(options->backend, "interp") == 0;
}

static bool check_options(const Options *options, Diagnostic *diagnostic)
{
    const char *backends[] = {"interp", "llvm"};
    if (options->backend && !wants_interpreter(options) && strcmp(options->backend, "llvm") != 0)
        return diagnose_unknown(diagnostic, "back end", options->backend,
                                &(StringList){backends, COUNT_OF(backends)});
    if (wants_interpreter(options) && (options->check || options->no_fallback))
        return diagnose(diagnostic, "%s is for compiled code, and --backend interp has none",
                        options->check ? "--check" : "--no-fallback");
    if (options->repeat.given &&
        (options->repeat.value < 1 || options->repeat.value > REPEAT_LIMIT))
        return diagnose(diagnostic, "--repeat takes a number from 1 to %d", REPEAT_LIMIT);
    return true;
}

static bool check_outputs(Task *task, const Call *call)
{
    Context *context = task->command->context;
    if (!session_run(&task->reference, call) || !session_collect(&task->reference))
        return false;
    const TensorList *got = &task->session.outputs, *wanted = &task->reference.outputs;
    if (wanted->count != got->count)
        context_note(context, &task->failures, "there are %d outputs, but the interpreter gives %d",
                     got->count, wanted->count);
    for (int i = 0; i < MIN(wanted->count, got->count); i++) {
        Buffer difference = {0};
        if (!data_agree(got->items[i], wanted->items[i], &difference))
            context_note(context, &task->failures, "output%d differs from the interpreter's: %s", i,
                         difference.data);
        buffer_free(&difference);
    }
    return true;
}

static bool open_sessions(Task *task)
{
    Command *command = task->command;
    const Options *options = &command->options;
    task->supply =
        (Supply){&task->input.program.tensors, options->seed.given, (uint64_t)options->seed.value};
    task->reference = task->session =
        (Session){task->input.job, NULL, &task->supply, &command->notes, &command->diagnostic};
    task->session.backend = wants_interpreter(options) ? NULL : "llvm";
    return session_open(&task->session) && (!options->check || session_open(&task->reference));
}

static bool run_calls(Task *task)
{
    const Options *options = &task->command->options;
    const CallList *calls = &task->input.program.calls;
    FOR_EACH (call, calls) {
        bool repeats = options->repeat.given && call == &vec_last(calls);
        if (!(repeats || calls->count == 1 ? session_warm : session_run)(&task->session, call))
            return false;
        task->median_ms = task->session.run_ms;
        if ((repeats &&
             !session_time(&task->session, call, options->repeat.value, &task->median_ms)) ||
            !session_collect(&task->session) || (options->check && !check_outputs(task, call)))
            return false;
    }
    return true;
}

static void name_the_interpreted(Task *task)
{
    Command *command = task->command;
    Buffer list = {0};
    FOR_EACH (item, &task->session.runner.interpreted)
        buffer_printf(&list, "%s%s", list.length ? "; " : "", *item);
    if (list.length)
        context_note(command->context,
                     command->options.no_fallback ? &task->failures : &command->notes,
                     "interpreted, for want of a kernel: %s", list.data);
    buffer_free(&list);
}

static bool write_outputs(Task *task, const char *path)
{
    StringList names = {0};
    for (int i = 0; i < task->session.outputs.count; i++)
        vec_push(&names, context_printf(task->command->context, "output%d", i));
    Buffer file = {0};
    safetensors_print(names.items, task->session.outputs.items, names.count, &file);
    bool written = file_write(path, file.data, file.length, &task->command->diagnostic);
    buffer_free(&file);
    vec_free(&names);
    return written;
}

static void answer_json(Task *task)
{
    cJSON *answer = json_new_answer();
    cJSON_AddNumberToObject(answer, "compile_ms", session_compile_ms(&task->session));
    cJSON_AddNumberToObject(answer, "median_ms", task->median_ms);
    cJSON_AddNumberToObject(answer, "kernels", task->session.machine.kernel_count);
    cJSON *calls = cJSON_AddArrayToObject(answer, "calls");
    FOR_EACH (record, &task->session.run.calls)
        cJSON_AddNumberToObject(json_append_object(calls), "compiles", record->compiles);
    json_add_texts(answer, "interpreted", &task->session.runner.interpreted);
    json_add_texts(answer, "failures", &task->failures);
    json_finish(answer, &task->command->answer.text);
}

static void show_output(Screen *screen, int number, const Tensor *tensor)
{
    enum { SHOWN_ELEMENTS = 4 };
    Buffer line = {0};
    int64_t count = tensor_numel(tensor).value;
    datum_print(datum_tensor((Tensor *)tensor), &line);
    for (int i = 0; i < MIN(count, SHOWN_ELEMENTS); i++) {
        Datum element = element_load(tensor->dtype, tensor_bytes(tensor), i);
        buffer_puts(&line, i ? ", " : " = ");
        if (element.kind == DATUM_FLOAT)
            buffer_printf(&line, "%g", element.real);
        else
            datum_print(element, &line);
    }
    screen_printf(screen, STYLE_PLAIN, "output%d : %s%s", number, line.data,
                  count > SHOWN_ELEMENTS ? ", ..." : "");
    screen_newline(screen);
    buffer_free(&line);
}

static void answer_text(Task *task)
{
    const Options *options = &task->command->options;
    Screen *screen = &task->command->answer;
    for (int i = 0; i < MIN(task->session.outputs.count, SHOWN_OUTPUTS); i++)
        show_output(screen, i, task->session.outputs.items[i]);
    if (task->session.outputs.count > SHOWN_OUTPUTS)
        screen_paragraph(screen, 0, STYLE_PLAIN, "and %d more, which --out writes too",
                         task->session.outputs.count - SHOWN_OUTPUTS);
    if (task->session.machine.backend) {
        buffer_count(&screen->text, task->session.machine.kernel_count, "kernel");
        screen_printf(screen, STYLE_PLAIN, ", compiled in %.0f ms; ",
                      session_compile_ms(&task->session));
    }
    screen_printf(screen, STYLE_PLAIN, "%s took %.3f ms",
                  options->repeat.given ? "the median warm run" : "the run", task->median_ms);
    screen_newline(screen);
    FOR_EACH (failure, &task->failures)
        screen_paragraph(screen, 0, STYLE_BAD, "%s", *failure);
    if (options->check && !task->failures.count)
        screen_paragraph(screen, 0, STYLE_GOOD, "the results agree with the interpreter's");
}

static bool execute(Task *task)
{
    Command *command = task->command;
    const Options *options = &command->options;
    Input *input = &task->input;
    if (!input_read(input, command, options->operands.items[0]) ||
        !input_prepare(input, command, "native") || !open_sessions(task) || !run_calls(task))
        return false;
    name_the_interpreted(task);
    if (options->out && !task->failures.count && !write_outputs(task, options->out))
        return false;
    (options->json ? answer_json : answer_text)(task);
    return true;
}

static Status run(Command *command)
{
    if (!command_expect_operands(command, 1, "FILE") ||
        !check_options(&command->options, &command->diagnostic))
        return STATUS_ERROR;
    Task task = {command};
    Status status = !execute(&task)       ? STATUS_ERROR
                    : task.failures.count ? STATUS_CHECK_FAILED
                                          : STATUS_FINE;
    session_free(&task.session);
    session_free(&task.reference);
    supply_free(&task.supply);
    input_free(&task.input);
    vec_free(&task.failures);
    return status;
}

int main(int count, char **arguments)
{
    static const Tool tool = {
        "irrun",
        IRRUN,
        "[OPTION...] FILE",
        "Compiles a TorchScript graph, and runs it on this machine's CPU. Fused groups become\n"
        "kernels, and the rest is interpreted. Of several calls, the last gives the outputs.\n",
        "  irrun --tensors inputs.safetensors --out outputs.safetensors model.ir\n"
        "  irrun --call 'Float(2048, 1024), Float(1024)' --seed 1 --repeat 100 --check model.ir\n",
        run};
    (void)count;
    return command_main(&tool, arguments);
}
