/* irdiff: what changed between two graphs or two pipelines, and why. */
#include "cli/sides.h"
#include "ir/text/json.h"

static Status run(Command *command)
{
    const Options *options = &command->options;
    if (sides_are_logs(command))
        return sides_diff_logs(command);
    Sides sides;
    Status status = STATUS_ERROR;
    if (sides_compare(&sides, command)) {
        if (options->json)
            json_finish(comparison_json(&sides.comparison), &command->answer.text);
        else
            comparison_print(&sides.comparison,
                             (DiffLayout){options->side_by_side, options->all, command_width()},
                             &command->answer);
        status = comparison_is_same(&sides.comparison) ? STATUS_FINE : STATUS_CHECK_FAILED;
    }
    sides_free(&sides);
    return status;
}

int main(int count, char **arguments)
{
    static const Tool tool = {
        "irdiff",
        IRDIFF,
        "[OPTION...] A B [FILE]",
        "Compares graphs by their structure, and says what caused each difference. A and B are\n"
        "  two dumps, or two folders from irdump --dump-dir\n"
        "  two torch.compile logs, or two TORCH_TRACE folders\n"
        "  two pipelines, each NAME or NAME+KEY=VALUE, to compile FILE under; with no FILE, to compare\n"
        "It exits 0 if they are the same, 1 if they differ, and 2 on trouble.\n",
        "  irdiff old.ir new.ir\n"
        "  irdiff v1.6 v2.13 model.ir\n"
        "  irdiff jit jit+fuse_reductions=true model.ir\n"
        "  irdiff --stages parsed,cleanup model.ir\n",
        run};
    (void)count;
    return command_main(&tool, arguments);
}
