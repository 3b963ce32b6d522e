#include "cli/sides.h"

#include "analysis/compile/pipeline_file.h"
#include "analysis/compile/program_device.h"
#include "analysis/diff/knobs.h"
#include "analysis/stages/inductor_stages.h"
#include "analysis/stages/stages.h"

static const char *stage_wanted(const Command *command)
{
    return command->options.stage ? command->options.stage : stage_name(STAGE_FUSION);
}

/* NAME or NAME+KEY=VALUE+... A pipeline's name beats a path. */
static bool names_pipeline(Context *context, const char *operand)
{
    Diagnostic ignored;
    const char *name = context_intern(context, operand, strcspn(operand, "+"));
    return pipeline_is_file(name) || pipeline_find(name, &ignored);
}

/* Takes +device=NAME out of a side's assignments: it is the program's, and no setting. */
static bool take_device(Command *command, const char **assignments, Device *device)
{
    static const char key[] = "+device=";
    for (const char *at; (at = strstr(*assignments, key));) {
        size_t length = strcspn(at + 1, "+") + 1;
        const char *name = context_intern(command->context, at + strlen(key), length - strlen(key));
        if (!device_is_named_well(name) || strcmp(name, "gpu") == 0)
            return diagnose(&command->diagnostic,
                            "device= takes a name such as cpu, cuda or cuda:1, not '%s'", name);
        *device = device_resolve(name);
        *assignments = context_printf(command->context, "%.*s%s", (int)(at - *assignments),
                                      *assignments, at + length);
    }
    return true;
}

static bool read_pipeline(Command *command, const char *operand, Pipeline *pipeline, Device *device)
{
    Context *context = command->context;
    size_t length = strcspn(operand, "+");
    const char *assignments = operand + length;
    return pipeline_load(context, context_intern(context, operand, length), pipeline,
                         &command->diagnostic) &&
           command_apply_sets(command, &pipeline->settings) &&
           take_device(command, &assignments, device) &&
           command_assign_settings(command, assignments, &pipeline->settings);
}

void sides_remark_on_kernels(Sides *sides, const Job jobs[2])
{
    Comparison *comparison = &sides->comparison;
    for (int side = 0; side < 2 && comparison->diff.group_changes.count; side++) {
        const char *summary = inductor_summary(&jobs[side]);
        if (summary)
            vec_push(&comparison->remarks, context_printf(jobs[side].input->context, "%s has %s.",
                                                          comparison->names[side], summary));
    }
}

/* A graph that has its sizes written in is static on both sides, whatever its model would be. */
static bool check_sizes_open(const LaunchDiff *diff, const Job jobs[2], Command *command)
{
    for (int side = 0; side < 2; side++) {
        const LaunchList *list = &diff->lists[side];
        if (list->is_inductors && !list->has_symbols && !diff->changes.count &&
            jobs[side].pipeline.settings.dynamic == YES &&
            jobs[!side].pipeline.settings.dynamic != YES)
            return diagnose(
                &command->diagnostic,
                "dynamic=true leaves no size of this graph open, so it cannot show what "
                "dynamic shapes change. Where the sizes were written in by the export, "
                "export again with dynamic_shapes, or give the graph of a dynamic run");
    }
    return true;
}

/* `by_launches` lets Inductor's kernels be compared in the user's terms, and not node by node. */
static bool compare_pipelines(Sides *sides, Command *command, const Pipeline pipelines[2],
                              const char *stage, bool by_launches)
{
    Comparison *comparison = &sides->comparison;
    const FusionReport *reports[2] = {0};
    Job jobs[2];
    for (int side = 0; side < 2; side++) {
        Diagnostic ignored;
        bool is_inductor = pipelines[side].settings.fuser == FUSER_INDUCTOR;
        Job given = sides->inputs[0].job;
        given.program = sides->moved[side].graph ? &sides->moved[side] : given.program;
        jobs[side] = job_under_pipeline(&given, &pipelines[side]);
        sides->graphs[side] = stage_graph(&jobs[side], stage, is_inductor ? &command->notes : NULL,
                                          &command->diagnostic);
        if (!sides->graphs[side])
            return false;
        if (!is_inductor && fusion_report(&sides->reports[side], &jobs[side], NULL, &ignored))
            reports[side] = &sides->reports[side];
        command_add_notes(command, &sides->reports[side].compilation.notes);
    }
    /* The name of native's groups is irscope's own choice, and tells a user nothing. */
    bool has_native =
        pipelines[0].settings.fuser == FUSER_NATIVE || pipelines[1].settings.fuser == FUSER_NATIVE;
    (has_native ? diff_graphs_of_any_fuser : diff_graphs)(
        &comparison->diff, sides->graphs[0], sides->graphs[1], jobs[0].input->nodes.count);
    if (by_launches && (settings_use_inductor(&pipelines[0].settings) ||
                        settings_use_inductor(&pipelines[1].settings)))
        comparison->launches = launch_diff_new(jobs);
    if (comparison->launches) {
        causes_find_for_launches(comparison, jobs);
        return check_sizes_open(comparison->launches, jobs, command) &&
               comparison_remark_on_calls(comparison, jobs, &command->diagnostic);
    }
    if (has_native)
        comparison_survey(comparison, reports);
    comparison_list_rewrites(comparison, stage, reports);
    causes_find_settings(comparison, jobs, stage, reports);
    comparison_remark_if_unfused(comparison, reports);
    sides_remark_on_kernels(sides, jobs);
    return comparison_remark_on_calls(comparison, jobs, &command->diagnostic);
}

bool sides_compare_pipelines(Sides *sides, Command *command, const Pipeline pipelines[2],
                             const char *stage)
{
    return compare_pipelines(sides, command, pipelines, stage, false);
}

static bool read_example(Input *input, Command *command)
{
    static const char text[] = "graph(%x : Tensor, %y : Tensor):\n"
                               "  %three : int = prim::Constant[value=3]()\n"
                               "  %one : int = prim::Constant[value=1]()\n"
                               "  %scaled : Tensor = aten::mul(%y, %three)\n"
                               "  %sum : Tensor = aten::add(%x, %scaled, %one)\n"
                               "  return (%sum)\n";
    Options *options = &command->options;
    options->device = options->device ? options->device : DEVICE_CUDA;
    if (!options->call.count && !options->calls)
        vec_push(&options->call, "Float(2, 2), Float(2, 2)");
    *input = (Input){.path = "example"};
    return torchscript_read(command->context,
                            source_from_text(command->context, "example", text, strlen(text)), 1,
                            &input->dump, &command->diagnostic);
}

static bool compare_under_pipelines(Sides *sides, Command *command)
{
    const StringList *operands = &command->options.operands;
    Input *input = &sides->inputs[0];
    Pipeline pipelines[2];
    Device devices[2] = {0};
    if (!read_pipeline(command, operands->items[0], &pipelines[0], &devices[0]) ||
        !read_pipeline(command, operands->items[1], &pipelines[1], &devices[1]) ||
        !(operands->count == 3 ? input_read(input, command, operands->items[2])
                               : read_example(input, command)) ||
        !input_prepare(input, command, NULL))
        return false;
    for (int side = 0; side < 2; side++) {
        if (devices[side])
            sides->moved[side] = program_moved(&input->program, devices[side]);
    }
    if (operands->count == 2) {
        pipelines_list_changes(command->context, &pipelines[0], &pipelines[1], &sides->comparison);
        vec_push(&sides->comparison.preamble,
                 context_printf(command->context,
                                "With no file given, the graph is x + y * 3 on %s tensors.",
                                input->program.device));
    }
    const Options *options = &command->options;
    return compare_pipelines(sides, command, pipelines, stage_wanted(command),
                             operands->count == 3 && !options->stage && !options->side_by_side);
}

static bool compare_stages(Sides *sides, Command *command)
{
    const char *stages = command->options.stages, *comma = strchr(stages, ',');
    Input *input = &sides->inputs[0];
    if (!comma)
        return diagnose(&command->diagnostic, "--stages takes two, as in --stages cleanup,fusion");
    if (!command_expect_operands(command, 1, "FILE") ||
        !input_read(input, command, command->options.operands.items[0]) ||
        !(input->by_plan || input_prepare(input, command, NULL)))
        return false;
    if (!input->by_plan && !input_choose_plan(input, command))
        return false;
    const char **names = sides->comparison.names;
    names[0] = context_intern(command->context, stages, (size_t)(comma - stages));
    names[1] = comma + 1;
    for (int side = 0; side < 2; side++) {
        if (!(sides->graphs[side] = input->by_plan
                                        ? input_logged_stage(input, command, names[side])
                                        : stage_graph(&input->job, names[side], &command->notes,
                                                      &command->diagnostic)))
            return false;
    }
    diff_graphs(&sides->comparison.diff, sides->graphs[0], sides->graphs[1],
                input->by_plan ? 0 : input->job.input->nodes.count);
    return true;
}

bool sides_compare(Sides *sides, Command *command)
{
    const StringList *operands = &command->options.operands;
    *sides = (Sides){0};
    if (command->options.stages)
        return compare_stages(sides, command);
    if (command->options.plan.given)
        return diagnose(&command->diagnostic, "--plan goes with --stages");
    if (!command_expect_operands(command, operands->count < 3 ? 2 : 3, operands->count ? "B" : "A"))
        return false;
    int pipelines = 0, folders = 0;
    for (int side = 0; side < 2; side++) {
        sides->comparison.names[side] = operands->items[side];
        pipelines += names_pipeline(command->context, operands->items[side]);
        folders += path_is_folder(operands->items[side]);
    }
    if (pipelines < 2 && operands->count == 3 &&
        names_pipeline(command->context, operands->items[2]))
        return diagnose(&command->diagnostic, "the two pipelines come first: irdiff A B FILE");
    if (pipelines || operands->count == 3)
        return compare_under_pipelines(sides, command);
    if (folders == 1)
        return diagnose(&command->diagnostic,
                        "one of the two is a folder: compare two folders, or two files");
    return (folders ? sides_compare_folders : sides_compare_dumps)(sides, command, operands->items);
}

void sides_free(Sides *sides)
{
    comparison_free(&sides->comparison);
    for (int side = 0; side < 2; side++) {
        fusion_report_free(&sides->reports[side]);
        groups_free(&sides->observed[side]);
        graph_free(sides->graphs[side]);
        program_free(&sides->moved[side]);
        input_free(&sides->inputs[side]);
    }
    *sides = (Sides){0};
}
