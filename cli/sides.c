#include "cli/sides.h"

#include "analysis/compile/pipeline_file.h"
#include "analysis/compile/stage.h"
#include "analysis/diff/knobs.h"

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

static bool read_pipeline(Command *command, const char *operand, Pipeline *pipeline)
{
    Context *context = command->context;
    size_t length = strcspn(operand, "+");
    return pipeline_load(context, context_intern(context, operand, length), pipeline,
                         &command->diagnostic) &&
           command_apply_sets(command, &pipeline->settings) &&
           command_assign_settings(command, operand + length, &pipeline->settings);
}

bool sides_compare_pipelines(Sides *sides, Command *command, const Pipeline pipelines[2],
                             const char *stage)
{
    Comparison *comparison = &sides->comparison;
    const FusionReport *reports[2] = {0};
    Job jobs[2];
    for (int side = 0; side < 2; side++) {
        Diagnostic ignored;
        jobs[side] = job_for_program(&sides->inputs[0].program, &pipelines[side], 0);
        sides->graphs[side] = stage_graph(&jobs[side], stage, NULL, &command->diagnostic);
        if (!sides->graphs[side])
            return false;
        if (!settings_tell_kernels(&pipelines[side].settings))
            context_note(command->context, &command->notes, UNTOLD_KERNELS_NOTE);
        else if (fusion_report(&sides->reports[side], &jobs[side], NULL, &ignored))
            reports[side] = &sides->reports[side];
        command_add_notes(command, &sides->reports[side].compilation.notes);
    }
    /* The name of native's groups is irscope's own choice, and tells a user nothing. */
    bool has_native =
        pipelines[0].settings.fuser == FUSER_NATIVE || pipelines[1].settings.fuser == FUSER_NATIVE;
    (has_native ? diff_graphs_of_any_fuser : diff_graphs)(
        &comparison->diff, sides->graphs[0], sides->graphs[1], jobs[0].input->nodes.count);
    if (has_native)
        comparison_survey(comparison, reports);
    comparison_list_rewrites(comparison, stage, reports);
    causes_find_settings(comparison, jobs, stage, reports);
    comparison_remark_if_unfused(comparison, reports);
    return comparison_remark_on_calls(comparison, jobs, &command->diagnostic);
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

/* Groups that one side cannot tell would seem to have disappeared there. */
static bool check_comparable(Command *command, const Pipeline pipelines[2])
{
    bool tells_first = settings_tell_kernels(&pipelines[0].settings);
    const char *blind = command->options.operands.items[tells_first];
    const char *stage = stage_wanted(command);
    for (GraphStage early = STAGE_PARSED; early < STAGE_FUSION; early++) {
        if (strcmp(stage, stage_name(early)) == 0)
            return true;
    }
    return tells_first == settings_tell_kernels(&pipelines[1].settings) ||
           diagnose(&command->diagnostic,
                    "%s cannot tell Inductor's kernels, so it has no groups to compare. For "
                    "irscope's own behind the same guards, write %s+fuser=native",
                    blind, blind);
}

static bool compare_under_pipelines(Sides *sides, Command *command)
{
    const StringList *operands = &command->options.operands;
    Input *input = &sides->inputs[0];
    Pipeline pipelines[2];
    if (!read_pipeline(command, operands->items[0], &pipelines[0]) ||
        !read_pipeline(command, operands->items[1], &pipelines[1]) ||
        !check_comparable(command, pipelines) ||
        !(operands->count == 3 ? input_read(input, command, operands->items[2])
                               : read_example(input, command)) ||
        !input_prepare(input, command, NULL))
        return false;
    if (operands->count == 2) {
        pipelines_list_changes(command->context, &pipelines[0], &pipelines[1], &sides->comparison);
        vec_push(&sides->comparison.preamble,
                 context_printf(command->context,
                                "With no file given, the graph is x + y * 3 on %s tensors.",
                                input->program.device));
    }
    return sides_compare_pipelines(sides, command, pipelines, stage_wanted(command));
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
        input_free(&sides->inputs[side]);
    }
    *sides = (Sides){0};
}
