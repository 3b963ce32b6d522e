/* irdiff: what changed between two graphs or two pipelines, and why. */
#include "cli/sides.h"
#include "ir/text/json.h"
#include "viz/draw.h"

static bool answer(Command *command, const Comparison *comparison, const DrawFormat *format)
{
    const Options *options = &command->options;
    if (format) {
        const char *title = context_printf(command->context, "from %s to %s", comparison->names[0],
                                           comparison->names[1]);
        return draw_diff(&comparison->diff, (DrawOptions){*format, title}, &command->answer.text,
                         &command->notes, &command->diagnostic);
    }
    if (options->json)
        json_finish(comparison_json(comparison), &command->answer.text);
    else
        comparison_print(comparison,
                         (DiffLayout){options->side_by_side, options->all, command_width()},
                         &command->answer);
    return true;
}

static Status run(Command *command)
{
    const Options *options = &command->options;
    DrawFormat format;
    bool draws = options->output && !options->json && draw_format_of(options->output, &format);
    if (sides_are_logs(command)) {
        if (!draws)
            return sides_diff_logs(command);
        diagnose(&command->diagnostic,
                 "logs are compared by what they report, which has no drawing");
        return STATUS_ERROR;
    }
    Sides sides;
    Status status = STATUS_ERROR;
    if (sides_compare(&sides, command) &&
        answer(command, &sides.comparison, draws ? &format : NULL))
        status = comparison_is_same(&sides.comparison) ? STATUS_FINE : STATUS_CHECK_FAILED;
    sides_free(&sides);
    return status;
}

int main(int count, char **arguments)
{
    static const Tool tool = {
        "irdiff",
        IRDIFF,
        "say what changed between two tensor graphs or PyTorch releases",
        "[OPTION...] A B [FILE]",
        "Compares graphs by their structure, and says what caused each difference. A and B are\n"
        "  two dumps, or two folders from irdump --dump-dir\n"
        "  two torch.compile logs, or two TORCH_TRACE folders\n"
        "  an FX graph, whose kernels are predicted, and a log of Inductor's\n"
        "  two pipelines, each NAME or NAME+KEY=VALUE, to compile FILE under; with no FILE, to compare\n"
        "It exits 0 if they are the same, 1 if they differ, and 2 on trouble.\n",
        "  irdiff old.ir new.ir\n"
        "  irdiff v1.6 v2.13 model.ir\n"
        "  irdiff jit jit+fuse_reductions=true model.ir\n"
        "  irdiff pt2.13 pt2.16 model.fx\n"
        "  irdiff pt2+device=cpu pt2+device=cuda model.fx\n"
        "  irdiff --stages parsed,cleanup model.ir\n"
        "  irdiff old.ir new.ir -o diff.svg\n",
        run,
        {pipeline_names, 2, true}};
    (void)count;
    return command_main(&tool, arguments);
}
