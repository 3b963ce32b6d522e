/* irwhy fusion under Inductor's model. */
#include "cli/why.h"

static bool ask_narrowly(Command *command, void *kernels, Screen *screen, Reason *reason)
{
    const Options *options = &command->options;
    return options->value
               ? kernels_ask_value(kernels, options->value, screen, reason, &command->diagnostic)
               : kernels_ask_between(kernels, options->between.items[0], options->between.items[1],
                                     screen, reason, &command->diagnostic);
}

static bool has_fault(const KernelReport *kernels)
{
    FOR_EACH (boundary, &kernels->boundaries) {
        if (boundary_is_fault(boundary))
            return true;
    }
    return false;
}

static const char *find_doubt(const Command *command, const Input *input,
                              const KernelReport *kernels)
{
    FOR_EACH (operation, &kernels->models.items[0]->prediction.lowered->operations) {
        if (operation->is_guess)
            return "some of the kernels are a guess";
    }
    return !kernels->graphs->groups.count ? "the graph has no tensor operators"
                                          : why_doubt_input(command, input, false);
}

static Status answer(Command *command, const Input *input, KernelReport *kernels, Report *report)
{
    Reason reason = REASON_NONE;
    bool is_narrow = why_is_narrow(&command->options);
    report->input = input->program.graph->source;
    kernels_findings(kernels, report);
    if ((is_narrow && !why_ask_narrowly(command, ask_narrowly, kernels, report->facts, &reason)) ||
        !why_answer(command, report))
        return STATUS_ERROR;
    return why_require_fused(command, is_narrow ? reason == REASON_NONE : !has_fault(kernels),
                             find_doubt(command, input, kernels));
}

Status why_kernels(Command *command, Input *input, Report *report)
{
    KernelReport kernels;
    bool done = kernels_predict(&kernels, &input->job, &command->diagnostic);
    const Prediction *prediction = &kernels.models.items[0]->prediction;
    /* The overview has more to say than kernels. */
    bool is_passed_over = !done && prediction->is_refused && !report->question;
    if (is_passed_over)
        context_note(command->context, &command->notes, "%s", command->diagnostic.message);
    Status status = STATUS_ERROR;
    if ((done || is_passed_over) &&
        (report->question || why_add_recompiles(command, input, report)))
        status = done                          ? answer(command, input, &kernels, report)
                 : why_answer(command, report) ? STATUS_FINE
                                               : STATUS_ERROR;
    command_add_notes(command, &prediction->compilation.notes);
    kernels_report_free(&kernels);
    return status;
}
