#include "cli/input.h"

#include <limits.h>
#include <unistd.h>

#include "analysis/compile/baked_sizes.h"
#include "analysis/compile/pipeline_file.h"
#include "analysis/compile/placement.h"
#include "analysis/compile/program_device.h"
#include "analysis/compile/states.h"
#include "analysis/stages/inductor_stages.h"
#include "cli/providers.h"
#include "ir/nibbles.h"
#include "ir/text/read.h"
#include "ir/text/weight_names.h"
#include "ir/verify.h"

bool input_read(Input *input, Command *command, const char *path)
{
    Operand operand;
    *input = (Input){0};
    bool done =
        operand_open(&operand, command, path) && input_read_operand(input, command, &operand);
    operand_close(&operand);
    return done;
}

static bool read_archive(Input *input, Command *command, Operand *operand, int number)
{
    TensorFile *file =
        tensor_file_adopt(operand->archive, operand->path, &input->files, &command->diagnostic);
    operand->archive = NULL;
    if (!file || !pt2_read(command->context, file, number, &input->dump, &input->archive,
                           &command->diagnostic))
        return false;
    command->caveat = input->archive.lack;
    return true;
}

static bool read_text(Input *input, Command *command, Operand *operand, int number)
{
    const Source *source = operand->kind == OPERAND_GRAPH ? operand_source(operand, command)
                                                          : input_read_log(input, command, operand);
    return source && graph_read(command->context, source, input->logged ? 1 : number, &input->dump,
                                &command->diagnostic);
}

bool input_read_operand(Input *input, Command *command, Operand *operand)
{
    *input = (Input){.path = operand->path};
    OptionCOUNT wanted = command->options.graph;
    int number = wanted.given ? (int)MIN(wanted.value, INT_MAX) : 1;
    if (number == 0)
        return diagnose(&command->diagnostic, "--graph counts from 1");
    if (!(operand->archive ? read_archive : read_text)(input, command, operand, number))
        return false;
    command_add_notes(command, &input->dump.notes);
    input_note_choice(input, command);
    if (input->dump.graph_count > 1 && !wanted.given)
        context_note(command->context, &command->notes,
                     "%s holds %d graphs, and this is the first: choose with --graph N",
                     path_shown(input->path), input->dump.graph_count);
    return true;
}

/* For an error in something that a trailer's line said. */
static bool blame(Command *command, const Directive *directive)
{
    command->diagnostic.position = directive->position;
    return false;
}

bool command_assign_settings(Command *command, const char *assignments, Settings *settings)
{
    for (size_t length = 0; *assignments; assignments += length) {
        assignments += *assignments == '+';
        length = strcspn(assignments, "+");
        if (!settings_assign(settings, context_intern(command->context, assignments, length),
                             &command->diagnostic))
            return false;
    }
    return true;
}

bool command_apply_sets(Command *command, Settings *settings)
{
    FOR_EACH (setting, &command->options.sets) {
        if (!settings_assign(settings, *setting, &command->diagnostic))
            return false;
    }
    return true;
}

Session command_session(Command *command, Job job, InputData *data, Progress progress)
{
    return (Session){job,
                     "llvm",
                     data,
                     &command->notes,
                     &command->diagnostic,
                     progress,
                     .avoids_cuda_graphs = command->options.disable_cudagraphs};
}

bool command_pipeline(Command *command, const Trailer *trailer, const char *default_name,
                      Pipeline *pipeline)
{
    if (!default_name)
        default_name = trailer->front_end == FRONT_END_FX ? "pt2" : "jit";
    Directive name = command->options.pipeline ? (Directive){command->options.pipeline}
                     : trailer->pipeline.text  ? trailer->pipeline
                                               : (Directive){default_name};
    bool is_own = !command->options.pipeline;
    if (!(is_own ? pipeline_copy(name.text, pipeline, &command->diagnostic)
                 : pipeline_load(command->context, name.text, pipeline, &command->diagnostic)))
        return is_own && blame(command, &name);
    if (trailer->is_version_1)
        pipeline_restore_version_1(pipeline);
    for (GraphStage stage = STAGE_CLEANUP; is_own && stage < GRAPH_STAGE_COUNT; stage++)
        pipeline->passes[stage] = trailer->passes[stage];
    FOR_EACH (setting, &trailer->settings) {
        if (!settings_assign(&pipeline->settings, setting->text, &command->diagnostic))
            return blame(command, setting);
    }
    return command_apply_sets(command, &pipeline->settings);
}

static bool find_start(Input *input, Command *command, const Pipeline *pipeline, int *start)
{
    Directive stage =
        command->options.from ? (Directive){command->options.from} : input->trailer.stage;
    /* Dumps now name the release. Under plain pt2, none had been through Inductor's passes. */
    const char *dumped = input->trailer.pipeline.text;
    if (!command->options.from && dumped && strcmp(dumped, "pt2") == 0 &&
        pipeline->settings.fuser == FUSER_INDUCTOR)
        stage.text = NULL;
    Schedule schedule;
    if (!pipeline_schedule(command->context, pipeline, &schedule, &command->diagnostic))
        return false;
    *start = stage.text ? schedule_find(&schedule, stage.text) : 0;
    if (*start >= 0)
        return true;
    StringList names = {0};
    schedule_names(&schedule, &names);
    diagnose_unknown(&command->diagnostic, "stage", stage.text, &names);
    vec_free(&names);
    return blame(command, &stage);
}

static bool has_given_calls(const Options *options)
{
    return options->calls || options->call.count;
}

/* A GPU that a dump only assumed gives way to a run, and to a real call. */
static bool find_device(Input *input, Command *command, bool is_run)
{
    const char *name = command->options.device;
    const Trailer *trailer = &input->trailer;
    bool is_withdrawn = trailer->device_assumed && (is_run || has_given_calls(&command->options));
    input->program.device = name           ? device_resolve(name)
                            : is_withdrawn ? DEVICE_CPU
                                           : trailer->device;
    input->program.device_assumed = trailer->device_assumed && !name && !is_withdrawn;
    if (!name || (device_is_named_well(name) && strcmp(name, "gpu") != 0))
        return true;
    return diagnose(&command->diagnostic,
                    "--device takes a name such as cpu, cuda or cuda:1, not '%s'", name);
}

static bool read_calls_file(Input *input, Command *command, const char *path)
{
    Program *program = &input->program;
    const Source *source = source_read(command->context, path, &command->diagnostic);
    int before = program->calls.count;
    if (!source || !calls_read(command->context, source, program->device, &program->calls,
                               &command->diagnostic))
        return false;
    bool takes_arguments =
        block_parameter_count(program->graph, program->graph->root) > program_has_self(program);
    return program->calls.count > before || !takes_arguments ||
           diagnose_at(&command->diagnostic, (Position){source}, "there is no call in this file");
}

/* NAME.calls beside NAME.ir, or NULL. */
static const char *calls_beside(Context *context, const char *path)
{
    const char *beside = path_with_ending(context, path, ".calls");
    return beside && access(beside, F_OK) == 0 ? beside : NULL;
}

/* Flags override a file, so calls that it has on one device go to the one that is asked for. */
static void move_stored_calls(Input *input)
{
    Program *program = &input->program;
    Placement placement = calls_placement(program->calls.items, program->calls.count);
    if (program->device == input->trailer.device || placement.is_mixed)
        return;
    FOR_EACH (call, &program->calls)
        *call =
            call_moved(&program->graph->context->arena, *call, placement.device, program->device);
}

/* Those in the dump's trailer, else those in a file beside it, else an archive's example. */
static bool find_stored_calls(Input *input, Command *command)
{
    Program *program = &input->program;
    bool overridden = program_has_input_tensors(program);
    program->calls_assumed = input->trailer.calls_assumed && !overridden;
    if (program->calls_assumed)
        context_note(command->context, &command->notes,
                     "this dump was made for an assumed call. Give a real one with --call");
    if (!(overridden && input->trailer.calls_assumed)) { /* an assumed call is no example */
        FOR_EACH (call, &input->trailer.calls)
            vec_push(&program->calls, *call);
    }
    const char *beside = program->calls.count ? NULL : calls_beside(command->context, input->path);
    if (beside && !read_calls_file(input, command, beside))
        return false;
    if (beside && input->archive.example && !overridden)
        context_note(command->context, &command->notes,
                     "the calls are those in %s, in the order of the archive's inputs", beside);
    if (!program->calls.count && input->archive.example &&
        !calls_read(command->context, input->archive.example, NULL, &program->calls,
                    &command->diagnostic))
        return false;
    if (!beside)
        move_stored_calls(input);
    if (overridden && program->calls.count) {
        if (beside && program->calls.count > 1)
            context_note(command->context, &command->notes,
                         "--tensors gives one call, in place of the %d in %s", program->calls.count,
                         beside);
        program->example = program->calls.items[0];
        program->calls.count = 0;
    }
    return true;
}

static bool find_calls(Input *input, Command *command)
{
    const Options *options = &command->options;
    Program *program = &input->program;
    if (options->calls && !read_calls_file(input, command, options->calls))
        return false;
    FOR_EACH (text, &options->call) {
        const Source *source = source_from_text(command->context, "--call", *text, strlen(*text));
        int before = program->calls.count;
        if (!calls_read(command->context, source, program->device, &program->calls,
                        &command->diagnostic))
            return false;
        if (program->calls.count == before)
            vec_push(&program->calls, (Call){.position = {source}});
    }
    return has_given_calls(options) || find_stored_calls(input, command);
}

static void note_nibble_layout(Program *program, Context *context)
{
    FOR_EACH_NODE_DEEP (node, program->graph, program->graph->root, true) {
        if (strcmp(node_op_name(program->graph, node), "aten::_weight_int4pack_mm_for_cpu") == 0)
            context_note(context, &program->notes,
                         "its int4 weights are read as packed for %s, and any others give wrong "
                         "results. Set ATEN_CPU_CAPABILITY to that of the machine that packed them",
                         nibbles_layout_name());
    }
}

static void note_caveats(Input *input, Command *command, const Pipeline *pipeline)
{
    Program *program = &input->program;
    bool is_timed = command->options.repeat.given || command->options.profile;
    if (is_timed && pipeline->settings.freezing && weights_count(program->graph) &&
        !program->signature.is_stated)
        context_note(command->context, &program->notes,
                     "the graph has no signature, so its weights were told by their names. Work on "
                     "them alone is done once, and is not in the time");
    program_check_fit(program);
    if (!program->misfit)
        return;
    command->caveat = context_printf(
        command->context,
        "%s. What its code read is baked into it, so the answer may be the graph's and not the "
        "model's. dynamic_shapes leaves sizes open, and `irwhy recompile -- python PROGRAM` sees all",
        program->misfit);
    context_note(command->context, &program->notes, "%s", command->caveat);
}

/* PyTorch's compilers are mostly run on a GPU. irscope's own is for the machine at hand. */
static bool place_and_bind(Program *program, Command *command, bool may_assume_gpu)
{
    bool has_call = program->calls.count || program_has_input_tensors(program);
    program_place(program, program->device);
    if (!program_bind(program, &command->diagnostic))
        return false;
    if (may_assume_gpu && !has_call)
        program_assume_gpu(program);
    if (program->device_assumed)
        context_note(
            command->context, &program->notes,
            "the graph names no device, so a GPU is assumed. For the CPU, give --device cpu");
    return true;
}

/* That of the release which wrote the graph, where it says so and nothing else chooses. */
static const char *release_pipeline(const Input *input, Command *command)
{
    const char *release = input->logged ? input->log.release : input->archive.release;
    bool is_chosen = command->options.pipeline || input->trailer.pipeline.text;
    return input->trailer.front_end == FRONT_END_FX && !is_chosen
               ? pipeline_for_release(command->context, release, &command->notes)
               : NULL;
}

bool input_prepare(Input *input, Command *command, const char *default_pipeline)
{
    Diagnostic *diagnostic = &command->diagnostic;
    Program *program = &input->program;
    Pipeline pipeline;
    int start = 0;
    bool is_run = default_pipeline && strcmp(default_pipeline, "native") == 0;
    if (!trailer_read(&input->dump, &input->trailer, diagnostic) ||
        !command_pipeline(command, &input->trailer,
                          default_pipeline ? default_pipeline : release_pipeline(input, command),
                          &pipeline) ||
        !find_start(input, command, &pipeline, &start))
        return false;
    /* Code cannot be made without kernels, so irscope's own stand in for Inductor's. */
    bool stands_in = settings_use_inductor(&pipeline.settings) &&
                     (is_run || (providers_have(command->options.stage) &&
                                 !inductor_stage_find(&pipeline.settings, command->options.stage,
                                                      &(InductorStage){0})));
    pipeline.settings.fuser = stands_in ? FUSER_NATIVE : pipeline.settings.fuser;
    start = stands_in ? 0 : start; /* it was a place among other passes */
    if (!find_device(input, command, is_run || stands_in) ||
        !graph_verify_shape(input->dump.graph, diagnostic))
        return false;
    /* Inductor's kernels mean nothing to another pipeline, which takes the operators in them. */
    if (!settings_use_inductor(&pipeline.settings) &&
        !inductor_check_ungrouped(input->dump.graph, &(Diagnostic){0}) &&
        graph_ungroup(input->dump.graph))
        start = 0;
    program->graph = input->dump.graph;
    program->front_end = input->trailer.front_end;
    program->signature = input->dump.signature;
    input->dump.graph = NULL;
    input_apply_profile(input);
    if (!input_find_tensors(input, command) || !find_calls(input, command) ||
        !place_and_bind(program, command, !is_run && pipeline.settings.fuser != FUSER_NATIVE))
        return false;
    note_caveats(input, command, &pipeline);
    if (is_run)
        note_nibble_layout(program, command->context);
    command_add_notes(command, &program->notes);
    if (pipeline.settings.fuser == FUSER_NATIVE)
        states_mark(program, program->graph);
    input->job = job_for_program(program, &pipeline, start);
    input->job.level = input->trailer.level;
    input->job.verifies = command->options.verify;
    return true;
}

void input_free(Input *input)
{
    run_free(&input->run);
    log_free(&input->log);
    dump_free(&input->dump);
    trailer_free(&input->trailer);
    program_free(&input->program);
    map_free(&input->archive.weights);
    tensor_files_free(&input->files);
}
