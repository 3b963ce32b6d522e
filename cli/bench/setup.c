#include "cli/bench/setup.h"

#include "analysis/compile/pipeline_file.h"
#include "cli/bench/isolate.h"
#include "cli/input.h"
#include "codegen/modules/backend.h"
#include "codegen/tuning/host.h"

enum { DEFAULT_ROUNDS = 5, DEFAULT_TIMEOUT_S = 300, DEFAULT_TUNING_S = 20, COUNT_LIMIT = 1000000 };

#define DEFAULT_BASELINE "native+opt_level=0"

/* With none named, the device decides. */
static bool choose_backend(Command *command, const char **backend)
{
    const char *name = command->options.backend, *device = command->options.device;
    const char *kind =
        device ? context_intern(command->context, device, strcspn(device, ":")) : NULL;
    if (!backend_choose(!name && backend_is_gpu(kind) ? kind : name, backend, &command->diagnostic))
        return false;
    return !kind || strcmp(kind, backend_is_gpu(*backend) ? "cuda" : "cpu") == 0 ||
           diagnose(&command->diagnostic, "there is no %s%sback end for the device %s",
                    name ? name : "", name ? " " : "", device);
}

static bool check_count(OptionCOUNT count, const char *option, Diagnostic *diagnostic)
{
    return !count.given || (count.value >= 1 && count.value <= COUNT_LIMIT) ||
           diagnose(diagnostic, "%s takes a number from 1 to %d", option, COUNT_LIMIT);
}

static bool check_options(const Options *options, Diagnostic *diagnostic)
{
    if (options->training && options->inference)
        return diagnose(diagnostic, "give --training or --inference, not both");
    if (options->training && options->freezing)
        return diagnose(diagnostic, "--freezing is for inference: training changes the weights");
    if (options->training && options->export_aot_inductor)
        return diagnose(diagnostic, "--export-aot-inductor is for inference");
    if (options->float32 + options->bfloat16 + options->float16 + options->amp > 1)
        return diagnose(diagnostic, "give one of --float32, --bfloat16, --float16 and --amp");
    if (options->amp_dtype && !options->amp)
        return diagnose(diagnostic, "--amp-dtype is the lower precision of --amp");
    if (options->baseline && options->peers)
        return diagnose(diagnostic, "give --baseline or --peers, not both");
    if (options->peer && !options->peers)
        return diagnose(diagnostic, "--peer chooses among the timings of --peers FILE");
    if (options->tuning_seconds.given && !options->max_autotune)
        return diagnose(diagnostic, "--budget is the time for --max-autotune");
    if (options->csv && strcmp(options->csv, "-") == 0)
        return diagnose(diagnostic, "--output needs a file; --json prints the same rows");
    return check_count(options->rounds, "--rounds", diagnostic) &&
           check_count(options->threads, "--threads", diagnostic) &&
           check_count(options->repeat, "--repeat", diagnostic) &&
           check_count(options->tuning_seconds, "--budget", diagnostic) &&
           check_count(options->timeout, "--timeout", diagnostic);
}

static bool is_dynamic(const Options *options)
{
    return options->dynamic_shapes || options->dynamic_batch_only;
}

/* As in PyTorch's benchmarks, shapes are static and nothing is frozen unless a flag asks. A user's
 * own pipeline says that for itself. */
static void apply_flags(const Options *options, Pipeline *pipeline)
{
    Settings *settings = &pipeline->settings;
    if (options->freezing || !pipeline->base)
        settings->freezing = options->freezing;
    if (is_dynamic(options) || !pipeline->base)
        settings->dynamic = tristate(is_dynamic(options));
    if (is_dynamic(options)) {
        settings->batch_only = options->dynamic_batch_only;
        settings->fusion_strategy = (FusionStrategy){1, {{.dynamic = true, .depth = 10}}};
    }
}

static bool load_pipeline(Command *command, const char *name, Pipeline *pipeline)
{
    if (!pipeline_load(command->context, name, pipeline, &command->diagnostic))
        return false;
    apply_flags(&command->options, pipeline);
    return true;
}

static bool choose_mixed_dtype(Setup *setup, Command *command)
{
    const char *names[] = {"bfloat16", "float16"}, *name = command->options.amp_dtype;
    name = name ? name : names[backend_is_gpu(setup->candidate.backend)];
    setup->dtype = strcmp(name, names[0]) == 0 ? DTYPE_BFLOAT16 : DTYPE_HALF;
    return setup->dtype == DTYPE_BFLOAT16 || strcmp(name, names[1]) == 0 ||
           diagnose_unknown(&command->diagnostic, "dtype", name,
                            &(StringList){names, COUNT_OF(names)});
}

static bool read_candidate(Setup *setup, Command *command)
{
    const Options *options = &command->options;
    const char *name = options->pipeline ? options->pipeline : "native";
    if (!choose_backend(command, &setup->candidate.backend) ||
        !load_pipeline(command, name, &setup->candidate.pipeline) ||
        (setup->autocasts && !choose_mixed_dtype(setup, command)))
        return false;
    const char *backend = setup->candidate.backend;
    if (options->max_autotune && !backend)
        return diagnose(&command->diagnostic,
                        "--max-autotune is for compiled code, and --backend interp has none");
    if (options->max_autotune && backend_is_gpu(backend))
        return diagnose(&command->diagnostic, "--max-autotune tunes only the CPU");
    if (options->export_aot_inductor && !backend)
        return diagnose(
            &command->diagnostic,
            "--export-aot-inductor is for compiled code, and --backend interp has none");
    Buffer config = {0};
    buffer_puts(&config, name);
    FOR_EACH (setting, &options->sets)
        buffer_printf(&config, "+%s", *setting);
    buffer_printf(&config, " %s%s%s %s%s%s", backend ? backend : "interp",
                  setup->autocasts ? " amp-"
                  : setup->dtype   ? " "
                                   : "",
                  setup->dtype ? dtype_python_name(setup->dtype) : "",
                  options->dynamic_batch_only ? "dynamic-batch-only"
                  : options->dynamic_shapes   ? "dynamic-shapes"
                                              : "static",
                  options->freezing ? " freezing" : "",
                  options->max_autotune ? " max-autotune" : "");
    if (options->training)
        buffer_puts(&config, " training");
    if (options->export_aot_inductor)
        buffer_puts(&config, " ahead-of-time");
    if (options->threads.given)
        buffer_printf(&config, " threads=%d", (int)options->threads.value);
    if (options->disable_cudagraphs && backend_is_gpu(backend))
        buffer_puts(&config, " no-cudagraphs");
    setup->config = context_take(command->context, &config);
    return command_apply_sets(command, &setup->candidate.pipeline.settings);
}

static bool read_peers(Setup *setup, Command *command)
{
    const Options *options = &command->options;
    const Source *source = source_read(command->context, options->peers, &command->diagnostic);
    setup->baseline_kind = BASELINE_PEERS;
    setup->peer = options->peer ? options->peer : PEER_FASTEST;
    setup->baseline_name = context_printf(command->context, "peer:%s", setup->peer);
    if (!setup->candidate.pipeline.settings.freezing && !options->training)
        context_note(command->context, &command->notes,
                     "no weights were frozen; if the peers' were, add --freezing");
    return source && peers_read(command->context, source, &setup->peers, &command->diagnostic) &&
           peers_check_name(&setup->peers, setup->peer, &command->diagnostic);
}

/* none, interp, NAME+KEY=VALUE..., or KEY=VALUE+... for the candidate with those changed. */
static bool read_baseline(Setup *setup, Command *command)
{
    const char *text = command->options.baseline ? command->options.baseline : DEFAULT_BASELINE;
    size_t length = strcspn(text, "+=");
    Contender *baseline = &setup->baseline;
    *baseline = setup->candidate;
    if (strcmp(text, "none") == 0)
        return true;
    setup->baseline_kind = BASELINE_RUN;
    setup->baseline_name = text;
    if (strcmp(text, "interp") == 0) {
        baseline->backend = NULL;
        return true;
    }
    baseline->backend = baseline->backend ? baseline->backend : "llvm";
    if (text[length] == '=')
        return command_assign_settings(command, text, &baseline->pipeline.settings);
    return load_pipeline(command, context_intern(command->context, text, length),
                         &baseline->pipeline) &&
           command_assign_settings(command, text + length, &baseline->pipeline.settings);
}

typedef struct {
    bool is_open;
    char name[sizeof((Gpu){0}.name)];
    Diagnostic diagnostic; /* with no position */
} GpuProbe;

static void probe_gpu(void *state, void *answer)
{
    (void)state;
    GpuProbe *probe = answer;
    const CudaModule *module = cuda_module_load(NULL, &probe->diagnostic);
    const Gpu *gpu = module ? module->open(0, &probe->diagnostic) : NULL;
    probe->is_open = gpu;
    if (gpu)
        memcpy(probe->name, gpu->name, sizeof probe->name);
}

/* In a process of its own, since the children of one that has used the driver cannot. */
static bool find_gpu(Setup *setup, Command *command)
{
    GpuProbe probe = {0};
    Isolation isolation = {probe_gpu, NULL, NULL, &probe, sizeof probe, setup->limit_ms};
    const char *cause = NULL;
    if (isolate(&isolation, command->context, &cause) != ENDING_FINISHED)
        return diagnose(&command->diagnostic, "the process that opens the GPU %s", cause);
    setup->machine = context_printf(command->context, "%s; %s", probe.name, setup->machine);
    return probe.is_open || diagnose(&command->diagnostic, "%s", probe.diagnostic.message);
}

bool setup_read(Setup *setup, Command *command)
{
    const Options *options = &command->options;
    if (options->threads.given) /* before any trial loads OpenMP */
        setenv("OMP_NUM_THREADS",
               context_printf(command->context, "%d", (int)options->threads.value), true);
    *setup = (Setup){
        .dtype = options->float32    ? DTYPE_FLOAT
                 : options->bfloat16 ? DTYPE_BFLOAT16
                 : options->float16  ? DTYPE_HALF
                                     : DTYPE_UNKNOWN,
        .autocasts = options->amp,
        .checks_accuracy =
            options->accuracy || !(options->performance || options->cold_start_latency),
        .takes_times = options->performance || options->cold_start_latency || !options->accuracy,
        .rounds = options->rounds.given ? (int)options->rounds.value : DEFAULT_ROUNDS,
        .limit_ms = 1e3 * (options->timeout.given ? options->timeout.value : DEFAULT_TIMEOUT_S),
        .tuning_ms = 1e3 * (options->tuning_seconds.given ? options->tuning_seconds.value
                                                          : DEFAULT_TUNING_S),
        .baseline_name = "",
        .machine = host_describe(command->context),
    };
    return check_options(options, &command->diagnostic) && read_candidate(setup, command) &&
           (options->peers ? read_peers : read_baseline)(setup, command) &&
           (!backend_is_gpu(setup->candidate.backend) || find_gpu(setup, command));
}
