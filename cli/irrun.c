/* irrun: compile a graph and run it. */
#include "cli/input.h"
#include "codegen/runtime/data.h"
#include "codegen/runtime/interpreter.h"
#include "codegen/runtime/runner.h"
#include "codegen/symbols.h"
#include "ir/text/json.h"
#include "ir/text/safetensors.h"

enum { REPEAT_LIMIT = 1000000, SHOWN_OUTPUTS = 12 };

typedef struct {
    Command *command;
    Input input;
    Compilation compilation;
    Supply supply;
    Machine machine;
    Runner runner, reference;
    double setup_ms;    /* the passes, and loading the back end */
    TensorList outputs; /* of the last call */
    VEC(double) times;  /* of its runs */
    StringList failures;
} Session;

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

static bool supply_calls(Session *session)
{
    const Program *program = &session->input.program;
    const Graph *graph = program->graph;
    OptionCOUNT seed = session->command->options.seed;
    session->supply = (Supply){&program->tensors, seed.given, (uint64_t)seed.value};
    FOR_EACH (call, &program->calls) {
        for (int i = 0; i < call->count; i++) {
            const char *name = value_name(graph, block_parameter(graph, graph->root, i));
            Datum argument = call->arguments[i];
            if (argument.kind == DATUM_TENSOR && !device_is_cpu(argument.tensor->device))
                context_note(graph->context, &session->command->notes,
                             "tensors on %s are computed on the CPU", argument.tensor->device);
            if (!supply_argument(&session->supply, argument, name, &session->command->diagnostic))
                return false;
        }
    }
    return true;
}

static bool compile(Session *session)
{
    Command *command = session->command;
    const Program *program = &session->input.program;
    session->reference = (Runner){program->graph, &program->tensors, .supply = &session->supply};
    session->runner = session->reference;
    if (wants_interpreter(&command->options))
        return true;
    double start = clock_ms();
    session->input.job.needs_data = true;
    if (!compilation_run(&session->compilation, &session->input.job, STAGE_GUARDS,
                         &command->diagnostic))
        return false;
    graph_name_values(session->compilation.graph);
    session->runner.graph = session->compilation.graph;
    session->runner.machine = &session->machine;
    session->runner.leaves_sizes_open =
        settings_leave_sizes_open(&session->input.job.pipeline.settings, 0);
    Diagnostic missing = {0};
    session->machine =
        (Machine){backend_load("llvm", &command->diagnostic), library_load(&missing)};
    if (session->machine.backend && !session->machine.library)
        context_note(command->context, &command->notes,
                     "products and convolutions run as plain loops, since %s", missing.message);
    session->setup_ms = clock_ms() - start;
    return session->machine.backend != NULL;
}

/* A run's time leaves out the kernels that it had to compile. */
static bool time_runs(Session *session, const Call *call, int64_t count)
{
    Runner *runner = &session->runner;
    session->times.count = 0;
    for (int64_t i = 0; i < count; i++) {
        double start = clock_ms(), compiling = session->machine.compile_ms;
        if (!runner_run(runner, call->arguments, &session->command->diagnostic))
            return false;
        vec_push(&session->times, clock_ms() - start - (session->machine.compile_ms - compiling));
    }
    return true;
}

static bool check_outputs(Session *session, const Call *call)
{
    Command *command = session->command;
    TensorList wanted = {0};
    bool ran = runner_run(&session->reference, call->arguments, &command->diagnostic) &&
               runner_outputs(&session->reference, &wanted, &command->diagnostic);
    if (ran && wanted.count != session->outputs.count)
        context_note(command->context, &session->failures,
                     "there are %d outputs, but the interpreter gives %d", session->outputs.count,
                     wanted.count);
    for (int i = 0; ran && i < MIN(wanted.count, session->outputs.count); i++) {
        Buffer difference = {0};
        if (!data_agree(session->outputs.items[i], wanted.items[i], &difference))
            context_note(command->context, &session->failures,
                         "output%d differs from the interpreter's: %s", i, difference.data);
        buffer_free(&difference);
    }
    vec_free(&wanted);
    return ran;
}

static bool run_calls(Session *session)
{
    const Options *options = &session->command->options;
    const CallList *calls = &session->input.program.calls;
    FOR_EACH (call, calls) {
        bool repeats = options->repeat.given && call == &vec_last(calls);
        session->outputs.count = 0;
        if (!time_runs(session, call, 1) ||
            (repeats && !time_runs(session, call, options->repeat.value)) ||
            !runner_outputs(&session->runner, &session->outputs, &session->command->diagnostic) ||
            (options->check && !check_outputs(session, call)))
            return false;
    }
    return true;
}

static void name_the_interpreted(Session *session)
{
    Command *command = session->command;
    Buffer list = {0};
    FOR_EACH (item, &session->runner.interpreted)
        buffer_printf(&list, "%s%s", list.length ? "; " : "", *item);
    if (list.length)
        context_note(command->context,
                     command->options.no_fallback ? &session->failures : &command->notes,
                     "interpreted, for want of a kernel: %s", list.data);
    buffer_free(&list);
}

static bool write_outputs(Session *session, const char *path)
{
    StringList names = {0};
    for (int i = 0; i < session->outputs.count; i++)
        vec_push(&names, context_printf(session->command->context, "output%d", i));
    Buffer file = {0};
    safetensors_print(names.items, session->outputs.items, names.count, &file);
    bool written = file_write(path, file.data, file.length, &session->command->diagnostic);
    buffer_free(&file);
    vec_free(&names);
    return written;
}

static int compare_times(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double median_ms(Session *session)
{
    vec_sort(&session->times, compare_times);
    const double *times = session->times.items;
    return (times[(session->times.count - 1) / 2] + times[session->times.count / 2]) / 2;
}

static void answer_json(Session *session)
{
    cJSON *answer = json_new_answer();
    cJSON_AddNumberToObject(answer, "compile_ms", session->setup_ms + session->machine.compile_ms);
    cJSON_AddNumberToObject(answer, "median_ms", median_ms(session));
    cJSON_AddNumberToObject(answer, "kernels", session->machine.kernel_count);
    json_add_texts(answer, "interpreted", &session->runner.interpreted);
    json_add_texts(answer, "failures", &session->failures);
    json_finish(answer, &session->command->answer.text);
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

static void answer_text(Session *session)
{
    const Options *options = &session->command->options;
    Screen *screen = &session->command->answer;
    for (int i = 0; i < MIN(session->outputs.count, SHOWN_OUTPUTS); i++)
        show_output(screen, i, session->outputs.items[i]);
    if (session->outputs.count > SHOWN_OUTPUTS)
        screen_paragraph(screen, 0, STYLE_PLAIN, "and %d more, which --out writes too",
                         session->outputs.count - SHOWN_OUTPUTS);
    if (session->machine.backend) {
        buffer_count(&screen->text, session->machine.kernel_count, "kernel");
        screen_printf(screen, STYLE_PLAIN, ", compiled in %.0f ms; ",
                      session->setup_ms + session->machine.compile_ms);
    }
    screen_printf(screen, STYLE_PLAIN, "%s took %.3f ms",
                  options->repeat.given ? "the median warm run" : "the run", median_ms(session));
    screen_newline(screen);
    FOR_EACH (failure, &session->failures)
        screen_paragraph(screen, 0, STYLE_BAD, "%s", *failure);
    if (options->check && !session->failures.count)
        screen_paragraph(screen, 0, STYLE_GOOD, "the results agree with the interpreter's");
}

static bool execute(Session *session)
{
    Command *command = session->command;
    const Options *options = &command->options;
    Input *input = &session->input;
    if (!input_read(input, command, options->operands.items[0]) ||
        !input_prepare(input, command, "native") ||
        !interpreter_check(input->program.graph, &command->diagnostic) || !supply_calls(session) ||
        !compile(session) || !run_calls(session))
        return false;
    name_the_interpreted(session);
    if (options->out && !session->failures.count && !write_outputs(session, options->out))
        return false;
    (options->json ? answer_json : answer_text)(session);
    return true;
}

static Status run(Command *command)
{
    if (!command_expect_operands(command, 1, "FILE") ||
        !check_options(&command->options, &command->diagnostic))
        return STATUS_ERROR;
    Session session = {command};
    Status status = !execute(&session)       ? STATUS_ERROR
                    : session.failures.count ? STATUS_CHECK_FAILED
                                             : STATUS_FINE;
    runner_free(&session.runner);
    runner_free(&session.reference);
    machine_free(&session.machine);
    supply_free(&session.supply);
    compilation_free(&session.compilation);
    input_free(&session.input);
    vec_free(&session.outputs);
    vec_free(&session.times);
    vec_free(&session.failures);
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
