#include "analysis/explain/recompile/recompile_print.h"
#include "cli/why.h"
#include "ir/text/json.h"

Status why_recompile(Command *command, Input *input)
{
    const Options *options = &command->options;
    if (!input_prepare(input, command, NULL) || !input_replay(input, command))
        return STATUS_ERROR;
    bool is_lone_call = input->run.calls.count == 1;
    if (is_lone_call)
        context_note(command->context, &command->notes,
                     "one call cannot recompile%s: give a sequence with --calls FILE, or with "
                     "--call repeated",
                     options->max_recompiles.given ? ", so --max-recompiles cannot pass" : "");
    bool cannot_show = is_lone_call || input->program.misfit;
    if (input->program.misfit && options->max_recompiles.given)
        context_note(command->context, &command->notes,
                     "--max-recompiles cannot pass: the graph does not hold for every call");
    RecompileReport report;
    recompile_report(&report, &input->run);
    if (options->json)
        json_finish(recompile_json(&report), &command->answer.text);
    else
        recompile_print(&report, options->all, &command->answer);
    bool too_many = input->run.compiles - 1 > options->max_recompiles.value || report.limited_calls;
    recompile_report_free(&report);
    return options->max_recompiles.given && (too_many || cannot_show) ? STATUS_CHECK_FAILED
                                                                      : STATUS_FINE;
}
