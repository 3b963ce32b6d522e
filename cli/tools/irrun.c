/* irrun: compile a graph and run it. */
#include "cli/input.h"
#include "cli/library_file.h"
#include "cli/progress.h"
#include "cli/run_answer.h"
#include "cli/run_library.h"
#include "codegen/tuning/workloads.h"

enum { REPEAT_LIMIT = 1000000, REPEATS_FOR_PROFILE = 5 };

typedef struct {
    Command *command;
    Input input;
    InputData data;
    Session session, reference;
    Caller caller, reference_caller;
    ProgressLine progress;
    TuningLog log;
    Workloads workloads;
    RunAnswer answer;
} Task;

static bool check_options(const Options *options, Diagnostic *diagnostic)
{
    const char *backend;
    if (!backend_choose(options->backend, &backend, diagnostic))
        return false;
    if (!backend && (options->check || options->no_fallback || options->profile || options->tuned))
        return diagnose(diagnostic, "%s is for compiled code, and --backend interp has none",
                        options->check     ? "--check"
                        : options->profile ? "--profile"
                        : options->tuned   ? "--tuned"
                                           : "--no-fallback");
    if (options->tuned && backend_is_gpu(options->backend))
        return diagnose(diagnostic, "--tuned is not for --backend cuda: irtune tunes only the CPU");
    if (options->output && path_ends_with(options->output, ".safetensors"))
        return diagnose(diagnostic, "-o takes the report; the tensors go to --out %s",
                        options->output);
    if (options->repeat.given &&
        (options->repeat.value < 1 || options->repeat.value > REPEAT_LIMIT))
        return diagnose(diagnostic, "--repeat takes a number from 1 to %d", REPEAT_LIMIT);
    return true;
}

static bool read_tuning(Task *task)
{
    Command *command = task->command;
    task->log = tuning_log_new(command->context);
    task->workloads = (Workloads){command->context, &task->log};
    task->session.tuning = workloads_hooks(&task->workloads);
    task->answer.workloads = &task->workloads;
    return tuning_log_read(&task->log, command->options.tuned, &command->notes,
                           &command->diagnostic);
}

static bool open_sessions(Task *task)
{
    Command *command = task->command;
    const Options *options = &command->options;
    if (!input_load_data(&task->input, command, options->seed.given, &task->data))
        return false;
    task->reference = task->session =
        command_session(command, task->input.job, &task->data, progress_line_open(&task->progress));
    task->reference.backend = NULL;
    backend_choose(options->backend, &task->session.backend, &command->diagnostic);
    return (!options->tuned || read_tuning(task)) && session_open(&task->session) &&
           (!options->check || session_open(&task->reference));
}

/* Only the first call that goes wrong is looked into. */
static bool check_call(Task *task, const Call *call)
{
    Context *context = task->command->context;
    Session *session = &task->session;
    Caller *reference = &task->reference_caller;
    RunAnswer *answer = &task->answer;
    int number = task->progress.call, known = answer->failures.count;
    if (!caller_run(reference, call) || !caller_collect(reference))
        return false;
    bool agree =
        outputs_agree(context, &task->caller.outputs, &reference->outputs, &answer->failures);
    for (int i = known; task->progress.call_count > 1 && i < answer->failures.count; i++)
        answer->failures.items[i] =
            context_printf(context, "in call %d, %s", number, answer->failures.items[i]);
    if (agree || answer->wrong_call)
        return true;
    answer->wrong_call = number;
    if (session_plan(session))
        answer->pass = blame_pass(session, &session_plan(session)->job, call, &reference->outputs);
    return blame_kernel(session, call, &answer->kernel);
}

static bool time_call(Task *task, const Call *call)
{
    RunAnswer *answer = &task->answer;
    return caller_time(&task->caller, call, answer->timed_runs, &answer->median_ms) &&
           (!task->command->options.profile || costs_measure(&task->caller, call, &answer->costs));
}

/* A call that is alone or is timed stands for a program that makes it again and again. */
static bool make_call(Task *task, const Call *call)
{
    const CallList *calls = &task->input.program.calls;
    Caller *caller = &task->caller;
    task->reference_caller.seed = caller->seed = call == calls->items
                                                     ? (uint64_t)task->command->options.seed.value
                                                     : seed_after(caller->seed);
    caller->spends_weights = calls->count == 1 && !task->command->options.check;
    bool is_timed = task->answer.timed_runs && call == &vec_last(calls);
    if (!(is_timed || calls->count == 1 ? caller_warm(caller, call) : caller_run(caller, call)))
        return false;
    task->answer.median_ms = caller->run_ms;
    return (!is_timed || time_call(task, call)) && caller_collect(caller) &&
           (!task->command->options.check || check_call(task, call));
}

static bool make_calls(Task *task)
{
    const Options *options = &task->command->options;
    const CallList *calls = &task->input.program.calls;
    ProgressLine *progress = &task->progress;
    task->answer.timed_runs = options->repeat.given ? options->repeat.value
                              : options->profile    ? REPEATS_FOR_PROFILE
                                                    : 0;
    progress->call_count = calls->count;
    bool ran = true;
    while (ran && progress->call < calls->count)
        ran = make_call(task, &calls->items[progress->call++]);
    progress_line_clear(progress);
    if (!ran && calls->count > 1)
        run_blame_call(&task->command->diagnostic, progress->call);
    return ran;
}

static void name_the_interpreted(Task *task)
{
    Command *command = task->command;
    Buffer list = {0};
    FOR_EACH (item, &task->session.runner.interpreted)
        buffer_printf(&list, "%s%s", list.length ? "; " : "", *item);
    if (list.length)
        context_note(command->context,
                     command->options.no_fallback ? &task->answer.failures : &command->notes,
                     "interpreted, for want of a kernel: %s", list.data);
    buffer_free(&list);
}

static bool execute(Task *task)
{
    Command *command = task->command;
    const Options *options = &command->options;
    Input *input = &task->input;
    if (!input_read(input, command, options->operands.items[0]) ||
        !input_prepare(input, command, "native") || !command_check_outputs(command) ||
        !open_sessions(task) || !make_calls(task))
        return false;
    name_the_interpreted(task);
    input_note_made_up(input, command, &task->data);
    workloads_note_misses(&task->workloads, &command->notes);
    if (options->out && !task->answer.failures.count &&
        !run_answer_write_outputs(command, &task->caller.outputs))
        return false;
    if (options->json)
        run_answer_json(&task->answer, options, &command->answer.text);
    else
        run_answer_text(&task->answer, options, &command->answer);
    return true;
}

static Status run(Command *command)
{
    if (!command_expect_operands(command, 1, "FILE") ||
        !check_options(&command->options, &command->diagnostic))
        return STATUS_ERROR;
    if (library_file_is_at(command->options.operands.items[0]))
        return run_library(command, command->options.operands.items[0]) ? STATUS_FINE
                                                                        : STATUS_ERROR;
    Task task = {command,
                 .caller = {&task.session},
                 {&task.reference},
                 .answer = {&task.session, &task.caller.outputs}};
    Status status = !execute(&task)              ? STATUS_ERROR
                    : task.answer.failures.count ? STATUS_CHECK_FAILED
                                                 : STATUS_FINE;
    caller_free(&task.caller);
    caller_free(&task.reference_caller);
    session_free(&task.session);
    session_free(&task.reference);
    workloads_free(&task.workloads);
    tuning_log_free(&task.log);
    input_data_free(&task.data);
    input_free(&task.input);
    vec_free(&task.answer.failures);
    costs_free(&task.answer.costs);
    return status;
}

int main(int count, char **arguments)
{
    static const Tool tool = {
        "irrun",
        IRRUN,
        "compile a tensor graph and run it",
        "[OPTION...] FILE",
        "Compiles a graph and runs it on the CPU or a GPU. Several calls run in turn, and fall back\n"
        "or compile again as the pipeline's executor would. The last gives the outputs.\n"
        "FILE may also be a library that irbuild wrote.\n",
        "  irrun --tensors inputs.safetensors --out outputs.safetensors model.ir\n"
        "  irrun --call 'Float(2048, 1024), Float(1024)' --seed 1 --repeat 100 --check model.ir\n",
        run};
    (void)count;
    return command_main(&tool, arguments);
}
