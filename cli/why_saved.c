/* irwhy saved, of a graph or of a log. */
#include <unistd.h>

#include "analysis/explain/saved/saved.h"
#include "cli/why.h"

/* NAME-backward.fx goes with NAME-forward.fx, as the backend for torch.compile keeps them. */
static bool read_other_half(Command *command, const char *path, Input *backward)
{
    static const char ending[] = "forward.fx";
    if (!path_ends_with(path, ending))
        return true;
    const char *other = context_printf(command->context, "%.*sbackward.fx",
                                       (int)(strlen(path) - strlen(ending)), path);
    return access(other, F_OK) != 0 || input_read(backward, command, other);
}

Status why_saved(Command *command, Input *input, Report *report)
{
    Saved saved = {0};
    Input backward = {0};
    bool done = input_prepare(input, command, "native") &&
                read_other_half(command, input->path, &backward) &&
                saved_find(&saved, &input->program, backward.dump.graph, &command->diagnostic) &&
                (saved.part != TRAINING_NONE ||
                 diagnose(&command->diagnostic,
                          "this graph shows no backward pass. To ask of a program that trains: "
                          "irwhy saved -- python train.py"));
    if (done) {
        report->input = input->program.graph->source;
        saved_findings(&saved, NULL, report);
        command_add_notes(command, &saved.doubts);
        done = why_answer(command, report);
    }
    saved_free(&saved);
    input_free(&backward);
    return done ? STATUS_FINE : STATUS_ERROR;
}

Status why_saved_in_log(Command *command, Operand *operand)
{
    Report report = why_begin(command, &saved_topic);
    Log log = {.wanted = SAVED_LOG_PARTS};
    report.input = &(Source){operand->path};
    bool done = operand_read_log(operand, command, &log) &&
                (saved_findings_of_log(&log, &report, &command->notes) ||
                 diagnose(&command->diagnostic,
                          "%s has no graph with a backward pass. A program that trains logs them "
                          "under TORCH_TRACE=DIR or TORCH_LOGS=aot_graphs",
                          log.name)) &&
                why_answer(command, &report);
    report_free(&report);
    log_free(&log);
    return done ? STATUS_FINE : STATUS_ERROR;
}

void why_remark_on_saved(Command *command, const Input *input, Report *report)
{
    Saved saved = {0};
    if (saved_find(&saved, &input->program, NULL, &(Diagnostic){0}))
        saved_print_summary(command->context, &saved, &report->verdict);
    saved_free(&saved);
}
