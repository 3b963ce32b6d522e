/* irstep: step through the passes in the terminal. */
#include "cli/input_view.h"
#include "tui/stepper.h"
#include "viz/draw.h"

static bool draw_svg(PassHistory *history, int step, const Diff *diff, Buffer *out,
                     StringList *notes, Diagnostic *diagnostic)
{
    DrawOptions options = {.format = DRAW_SVG};
    return diff ? draw_diff(diff, options, out, notes, diagnostic)
                : draw_step(history, step, options, out, notes, diagnostic);
}

static Status run(Command *command)
{
    const Options *options = &command->options;
    if (options->json || options->output) {
        diagnose(&command->diagnostic,
                 "irstep only draws on a terminal; irdump takes --json and -o");
        return STATUS_ERROR;
    }
    Terminal terminal = {0};
    ViewedFile file = {0};
    StepperOptions stepper = {options->stage, command->answer.colored, draw_svg};
    bool ok = command_expect_operands(command, 1, "FILE") &&
              terminal_find(&terminal, &command->diagnostic) &&
              input_read_for_view(&file, command, options->operands.items[0]) &&
              stepper_run(&file.viewed, &terminal, stepper, &command->notes, &command->diagnostic);
    terminal_close(&terminal);
    viewed_file_free(&file);
    return ok ? STATUS_FINE : STATUS_ERROR;
}

int main(int count, char **arguments)
{
    static const Tool tool = {
        "irstep",
        IRSTEP,
        "step through a tensor graph's passes in the terminal",
        "[OPTION...] FILE",
        "Steps through the passes in the terminal. FILE is a graph or a log, or - for standard input.\n"
        "Left and Right change the pass, w says why a node did or did not fuse, and ? lists the keys.\n"
        "A trace, a log or a debug folder of torch.compile opens on its findings and its timeline.\n",
        "  irstep model.ir\n"
        "  irstep --pipeline v1.6 --stage parsed model.ir\n"
        "  irstep jit.log\n"
        "  irstep trace_folder\n",
        run};
    (void)count;
    return command_main(&tool, arguments);
}
