#include "cli/bench/trial.h"

#include <math.h>
#include <sys/resource.h>

#include "cli/bench/ahead.h"
#include "cli/bench/autocast.h"
#include "cli/bench/convert.h"
#include "codegen/reference/data.h"
#include "ir/text/read.h"

enum { DEFAULT_SEED = 1, WARM_UP_MS = 30, TIMING_MS = 100, LEAST_RUNS = 3, MOST_RUNS = 10000 };

static bool read_case(const Trial *trial, Input *input)
{
    Command *command = trial->command;
    const Case *subject = trial->subject;
    command->options.calls = subject->calls;
    command->options.tensors.count = 0;
    if (subject->inputs)
        vec_push(&command->options.tensors, subject->inputs);
    if (!subject->text)
        return input_read(input, command, subject->model);
    input->path = subject->name;
    const Source *source =
        source_from_text(command->context, subject->name, subject->text, strlen(subject->text));
    return graph_read(command->context, source, 1, &input->dump, &command->diagnostic);
}

/* As a layer is initialised, or else sums would grow from layer to layer. */
static void scale_by_fan_in(const Tensor *weight)
{
    int64_t count = tensor_numel(weight).value;
    Cursor reader = cursor_over(weight, weight);
    Cursor writer = cursor_over(weight, weight);
    double scale = count ? sqrt((double)weight->sizes[0].value / (double)count) : 0;
    for (int64_t i = 0; i < count; i++)
        cursor_write(&writer, datum_float(cursor_read(&reader).real * scale));
}

static bool supply_input(Loaded *loaded, Datum argument, ValueId input, Diagnostic *diagnostic)
{
    const Program *program = &loaded->input.program;
    const char *name = value_name(program->graph, input);
    if (!value_use_count(program->graph, input))
        return true;
    int made_before = loaded->data.made_up.count;
    if (!input_data_argument(&loaded->data, argument, name, diagnostic))
        return false;
    bool is_made_up = loaded->data.made_up.count > made_before;
    if (is_made_up && graph_value(program->graph, input)->is_weight &&
        argument.kind == DATUM_TENSOR && argument.tensor->rank > 1 &&
        dtype_is_floating(argument.tensor->dtype))
        scale_by_fan_in(argument.tensor);
    return true;
}

/* Of the resident size, so that what has been freed does not count as the case's memory. */
static void restart_peak(void)
{
    FILE *file = fopen("/proc/self/clear_refs", "w");
    if (file) {
        fputs("5", file);
        fclose(file);
    }
}

static bool check_kind(const Trial *trial, Loaded *loaded)
{
    loaded->training = training_find(loaded->input.dump.graph);
    TrainingPart part = loaded->training.part;
    loaded->is_other_kind =
        (part == TRAINING_JOINT || part == TRAINING_BACKWARD) != trial->command->options.training;
    return !loaded->is_other_kind;
}

bool trial_load(const Trial *trial, Dtype dtype, Loaded *loaded)
{
    Command *command = trial->command;
    Program *program = &loaded->input.program;
    double start = clock_ms();
    /* Expected outputs mean nothing with other inputs. */
    if (!read_case(trial, &loaded->input) || !check_kind(trial, loaded) ||
        !input_prepare(&loaded->input, command, "native") ||
        !input_load_data(&loaded->input, command, !trial->subject->expected, &loaded->data))
        return false;
    loaded->read_ms = clock_ms() - start;
    if (!command->options.seed.given)
        loaded->data.seed = DEFAULT_SEED;
    FOR_EACH (call, &program->calls) {
        for (int i = 0; i < call->count; i++) {
            ValueId input = block_parameter(program->graph, program->graph->root, i);
            if (!supply_input(loaded, call->arguments[i], input, &command->diagnostic))
                return false;
        }
    }
    if (!dtype)
        return true;
    if (trial->setup->autocasts) {
        program_autocast(program, dtype, backend_is_gpu(trial->setup->candidate.backend));
        return true;
    }
    bool done = program_convert(program, dtype, &loaded->heap, &command->diagnostic);
    tensor_files_trim(&loaded->input.files, &program->tensors);
    restart_peak();
    return done;
}

static void describe_session(const Trial *trial, const Contender *contender, Loaded *loaded)
{
    Command *command = trial->command;
    Job job = job_for_program(&loaded->input.program, &contender->pipeline, 0);
    loaded->session = command_session(command, job, &loaded->data, (Progress){0});
    loaded->session.backend = contender->backend;
    loaded->caller = (Caller){&loaded->session};
    loaded->log = tuning_log_new(command->context);
}

static bool take_tuning(const Trial *trial, Loaded *loaded)
{
    Command *command = trial->command;
    if (!trial->tuning_log)
        return true;
    loaded->workloads = (Workloads){command->context, &loaded->log};
    loaded->session.tuning = workloads_hooks(&loaded->workloads);
    return tuning_log_read(&loaded->log, trial->tuning_log, &command->notes, &command->diagnostic);
}

bool trial_open(const Trial *trial, const Contender *contender, Loaded *loaded)
{
    bool is_candidate = contender == &trial->setup->candidate;
    if (is_candidate && trial->library) {
        loaded->library = (LibraryCaller){&trial->command->diagnostic, loaded->data.seed};
        return library_caller_open(&loaded->library, trial->command->context, trial->library);
    }
    describe_session(trial, contender, loaded);
    return (!is_candidate || take_tuning(trial, loaded)) && session_open(&loaded->session);
}

bool trial_call(Loaded *loaded, const Call *call)
{
    bool is_last = call == &vec_last(&loaded->input.program.calls);
    return loaded->library.model ? ahead_call(loaded, call, false)
                                 : (is_last ? caller_warm : caller_run)(&loaded->caller, call);
}

const TensorList *trial_outputs(Loaded *loaded, const Call *call)
{
    if (loaded->library.model)
        return ahead_call(loaded, call, true) ? &loaded->library.outputs : NULL;
    return trial_call(loaded, call) && caller_collect(&loaded->caller) ? &loaded->caller.outputs
                                                                       : NULL;
}

void trial_conclude(const Trial *trial, const Loaded *loaded, bool done, TrialOutcome *outcome)
{
    const StringList *interpreted = &loaded->session.runner.interpreted;
    Buffer text = {0};
    outcome->failed = !done;
    outcome->is_other_kind = loaded->is_other_kind;
    outcome->kernels = loaded->library.model ? loaded->library.interface->kernel_count
                                             : irscope_statistics(&loaded->session.model).kernels;
    if (!done)
        diagnostic_render(&trial->command->diagnostic, trial->subject->name, &text);
    else if (*outcome->detail)
        return;
    else if (loaded->input.program.calls_assumed)
        buffer_puts(&text, "its call is assumed: give it a .calls file");
    else if (loaded->training.part == TRAINING_BACKWARD)
        buffer_puts(&text, "it is a backward pass alone, and not a whole step");
    else if (workloads_count_misses(&loaded->workloads))
        buffer_puts(&text, "some kernels were not tuned: give a larger --budget");
    else if (interpreted->count)
        buffer_printf(&text, "interpreted: %s%s", interpreted->items[0],
                      interpreted->count > 1 ? ", and more" : "");
    snprintf(outcome->detail, sizeof outcome->detail, "%.*s",
             (int)strcspn(buffer_text(&text), "\n"), buffer_text(&text));
}

static int64_t runs_within(double ms, double run_ms)
{
    return (int64_t)fmin(ms / run_ms, MOST_RUNS);
}

static bool time_runs(Loaded *loaded, const Call *call, int64_t count, double *ms)
{
    return loaded->library.model ? library_caller_time(&loaded->library, count, ms)
                                 : caller_time(&loaded->caller, call, count, ms);
}

/* The first run is no guide to the next, so one more says how many there is time for. */
static bool time_warm_runs(const Trial *trial, Loaded *loaded, const Call *call, double *ms)
{
    OptionCOUNT repeat = trial->command->options.repeat;
    if (!time_runs(loaded, call, 1, ms))
        return false;
    int64_t warm_ups = repeat.given ? 0 : runs_within(WARM_UP_MS, *ms);
    if (warm_ups && !time_runs(loaded, call, warm_ups, ms))
        return false;
    int64_t runs = repeat.given ? repeat.value : MAX(runs_within(TIMING_MS, *ms), LEAST_RUNS);
    return time_runs(loaded, call, runs, ms);
}

static bool time_case(const Trial *trial, Loaded *loaded, TrialOutcome *outcome)
{
    if (!trial_load(trial, trial->setup->dtype, loaded))
        return false;
    double start = clock_ms();
    if (!trial_open(trial, trial->contender, loaded))
        return false;
    const CallList *calls = &loaded->input.program.calls;
    double build_ms = loaded->library.model ? trial->build_ms : 0;
    FOR_EACH (call, calls) {
        if (!trial_call(loaded, call))
            return false;
        if (call == calls->items)
            outcome->cold_start_ms = loaded->read_ms + build_ms + clock_ms() - start;
    }
    if (loaded->library.model) { /* it has its own copy of the weights */
        input_data_free(&loaded->data);
        heap_free(&loaded->heap);
        tensor_files_free(&loaded->input.files);
        restart_peak();
    }
    if (!time_warm_runs(trial, loaded, &vec_last(calls), &outcome->ms))
        return false;
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    outcome->peak_mb = (double)usage.ru_maxrss * 1024 / 1e6;
    outcome->compile_ms = build_ms + irscope_statistics(&loaded->session.model).compile_ms;
    return true;
}

void trial_time(const Trial *trial, TrialOutcome *outcome)
{
    Loaded loaded = {0};
    trial_conclude(trial, &loaded, time_case(trial, &loaded, outcome), outcome);
}

static bool build_case(const Trial *trial, Loaded *loaded, TrialOutcome *outcome)
{
    if (!trial_load(trial, trial->setup->dtype, loaded))
        return false;
    double start = clock_ms();
    describe_session(trial, trial->contender, loaded);
    bool is_built = take_tuning(trial, loaded) && ahead_build(trial, loaded);
    outcome->compile_ms = clock_ms() - start;
    return is_built;
}

void trial_build(const Trial *trial, TrialOutcome *outcome)
{
    Loaded loaded = {0};
    trial_conclude(trial, &loaded, build_case(trial, &loaded, outcome), outcome);
}

static bool tune_case(const Trial *trial, Loaded *loaded)
{
    Command *command = trial->command;
    if (!trial_load(trial, trial->setup->dtype, loaded))
        return false;
    describe_session(trial, trial->contender, loaded);
    TuningReport report = {0};
    bool is_tuned =
        tuning_log_resume(&loaded->log, trial->tuning_log, &command->notes, &command->diagnostic) &&
        tuner_run(&loaded->session, &loaded->log, trial->setup->tuning_ms, &report);
    vec_free(&report.kernels);
    return is_tuned;
}

void trial_tune(const Trial *trial, TrialOutcome *outcome)
{
    Loaded loaded = {0};
    trial_conclude(trial, &loaded, tune_case(trial, &loaded), outcome);
    tuning_log_free(&loaded.log);
}
