/* Two dumps are compared as they are. They are compiled only to say what that does to fusion. */
#include "analysis/stages/stages.h"
#include "cli/sides.h"

/* Compiling takes ten times as long as comparing, so on larger graphs it has to be asked for. */
enum { UNASKED_NODE_LIMIT = 20000 };

/* Under Inductor a side has no report, and `kernels` gets its graph. */
static bool compile_sides(Sides *sides, Command *command, Graph *kernels[2])
{
    for (int side = 0; side < 2; side++) {
        Input *input = &sides->inputs[side];
        const GroupList *observed = &sides->observed[side];
        if (!input->program.graph &&
            !input_prepare_for_reasons(input, command, &sides->observed[side]))
            return false;
        if (input->job.pipeline.settings.fuser == FUSER_INDUCTOR) {
            kernels[side] = stage_graph(&input->job, stage_name(STAGE_FUSION), &command->notes,
                                        &command->diagnostic);
            if (!kernels[side])
                return false;
            continue;
        }
        if (!fusion_report(&sides->reports[side], &input->job, observed->count ? observed : NULL,
                           &command->diagnostic))
            return false;
        command_add_notes(command, &sides->reports[side].compilation.notes);
    }
    return true;
}

static bool is_midway(const Input *input)
{
    return input->dump.directives.count > 0;
}

static bool explain(Sides *sides, Command *command, Graph *kernels[2])
{
    Comparison *comparison = &sides->comparison;
    const Options *options = &command->options;
    bool as_written = !options->stage && !comparison->diff.groups[BEFORE].count &&
                      !comparison->diff.groups[AFTER].count && !is_midway(&sides->inputs[0]) &&
                      !is_midway(&sides->inputs[1]);
    if (!options->stage &&
        MAX(sides->graphs[0]->nodes.count, sides->graphs[1]->nodes.count) > UNASKED_NODE_LIMIT) {
        context_note(
            command->context, &command->notes,
            "graphs this large are not compiled unasked: --stage fusion compares their groups");
        return true;
    }
    if (!compile_sides(sides, command, kernels)) {
        /* A bad flag is an error still, but a graph that does not compile can be compared. */
        if (!command->diagnostic.position.source || options->call.count || options->calls)
            return false;
        context_note(command->context, &command->notes, "the effect on fusion is not known: %s",
                     command->diagnostic.message);
        return true;
    }
    const FusionReport *reports[2];
    const Graph *compiled[2];
    for (int side = 0; side < 2; side++) {
        reports[side] = kernels[side] ? NULL : &sides->reports[side];
        compiled[side] = kernels[side] ? kernels[side] : sides->reports[side].compilation.graph;
    }
    for (int side = 0; side < 2 && !as_written && !options->stage; side++) {
        if (sides->observed[side].count || (reports[side] && !reports[side]->groups.count))
            continue;
        vec_push(
            &comparison->remarks,
            context_printf(command->context,
                           "%s has not been through the fuser, so its groups cannot be compared.",
                           comparison->names[side]));
        return true;
    }
    if (as_written)
        diff_add_compiled_groups(&comparison->diff, compiled);
    causes_find_edits(comparison, reports);
    Job jobs[] = {sides->inputs[0].job, sides->inputs[1].job};
    sides_remark_on_kernels(sides, jobs);
    return !as_written || comparison_remark_on_calls(comparison, jobs, &command->diagnostic);
}

bool sides_compare_dumps(Sides *sides, Command *command, const char *const paths[2])
{
    const char *stage = command->options.stage;
    bool compiles = stage && strcmp(stage, stage_name(STAGE_PARSED)) != 0;
    if (strcmp(paths[0], "-") == 0 && strcmp(paths[1], "-") == 0)
        return diagnose(&command->diagnostic, "only one side can be standard input");
    for (int side = 0; side < 2; side++) {
        Input *input = &sides->inputs[side];
        if (!input_read(input, command, paths[side]) ||
            (compiles && !input_prepare(input, command, NULL)))
            return false;
        sides->graphs[side] =
            compiles ? stage_graph(&input->job, stage, &command->notes, &command->diagnostic)
                     : graph_clone(input->dump.graph);
        if (!sides->graphs[side])
            return false;
    }
    diff_graphs(&sides->comparison.diff, sides->graphs[0], sides->graphs[1], 0);
    Graph *kernels[2] = {0};
    bool done = diff_is_empty(&sides->comparison.diff) || (stage && !compiles) ||
                explain(sides, command, kernels);
    graph_free(kernels[0]);
    graph_free(kernels[1]);
    return done;
}
