#include "cli/why.h"

#include "analysis/explain/recompile/log_findings.h"
#include "analysis/explain/recompile/recompile_findings.h"
#include "analysis/explain/saved/saved.h"
#include "ir/text/json.h"

Report why_begin(Command *command, const Topic *question)
{
    const Options *options = &command->options;
    return (Report){command->context, question, options->all,
                    command->answer.colored && !options->json,
                    options->json && question ? json_new_answer() : NULL};
}

bool why_write_patch(Command *command, const char *text)
{
    const char *path = command->options.patch;
    if (strcmp(path, "-") != 0)
        return file_write(command->context, path, text, strlen(text), &command->diagnostic);
    buffer_truncate(&command->answer.text, 0);
    buffer_puts(&command->answer.text, text);
    return true;
}

static bool write_patch(Command *command, Report *report)
{
    Buffer diff = {0};
    int left_out = report_patch(report, &diff);
    if (left_out)
        context_note(
            command->context, &command->notes,
            "the patch leaves out %s outside the working folder, or on a line that another edit changes",
            words_count(command->context, left_out, "edit"));
    else if (!diff.length)
        context_note(command->context, &command->notes,
                     "the patch is empty: no verified fix has a sure edit in a file at hand");
    return why_write_patch(command, context_take(command->context, &diff));
}

void why_print(Command *command, Report *report)
{
    if (command->options.json)
        report_write_json(report, &command->answer.text);
    else if (!command->answer.text.length)
        report_print(report, &command->answer);
}

bool why_answer(Command *command, Report *report)
{
    why_print(command, report);
    return !command->options.patch || write_patch(command, report);
}

static bool has_logged_run(const Options *options, const Input *input)
{
    return input->log.run.plans.count && !options->calls && !options->call.count;
}

bool why_add_recompiles(Command *command, Input *input, Report *report)
{
    if (has_logged_run(&command->options, input)) {
        log_findings(&input->log, report);
    } else if (input->program.calls.count > 1) {
        if (!input->run.calls.count && !input_replay(input, command))
            return false;
        RecompileReport found;
        recompile_report(&found, &input->run);
        recompile_findings(&found, report);
        recompile_report_free(&found);
    }
    return true;
}

/* Once the calls have been replayed. */
static Status check_replay(Command *command, const Input *input)
{
    OptionCOUNT most = command->options.max_recompiles;
    bool is_lone_call = input->run.calls.count <= 1, is_limited = false;
    if (is_lone_call)
        context_note(command->context, &command->notes,
                     "one call cannot recompile%s: give a sequence with --calls FILE, or with "
                     "--call repeated",
                     most.given ? ", so --max-recompiles cannot pass" : "");
    if (input->program.misfit && most.given)
        context_note(command->context, &command->notes,
                     "--max-recompiles cannot pass: the graph does not hold for every call");
    FOR_EACH (call, &input->run.calls)
        is_limited |= (call->events & EVENT_LIMIT) != 0;
    bool fails =
        is_lone_call || input->program.misfit || input->run.compiles - 1 > most.value || is_limited;
    return most.given && fails ? STATUS_CHECK_FAILED : STATUS_FINE;
}

static Status why_recompile(Command *command, Input *input, Report *report)
{
    if (!input_prepare(input, command, NULL) || !input_replay(input, command))
        return STATUS_ERROR;
    Status verdict = check_replay(command, input);
    RecompileReport found;
    recompile_report(&found, &input->run);
    recompile_findings(&found, report);
    bool done = why_answer(command, report);
    recompile_report_free(&found);
    return done ? verdict : STATUS_ERROR;
}

Status why_graph(Command *command, const Topic *question, Input *input)
{
    const Options *options = &command->options;
    if (options->max_breaks.given || options->no_eager) {
        diagnose(&command->diagnostic,
                 "%s judges a run of torch.compile, which a graph cannot show; to capture one: "
                 "irwhy -- python your_script.py",
                 options->no_eager ? "--no-eager" : "--max-breaks");
        return STATUS_ERROR;
    }
    Report report = why_begin(command, question);
    Status status = question == &recompile_topic ? why_recompile(command, input, &report)
                    : question == &saved_topic   ? why_saved(command, input, &report)
                                                 : why_fusion(command, input, &report);
    if (!question && options->max_recompiles.given && status == STATUS_FINE)
        status = has_logged_run(options, input) ? why_check_log(command, &input->log)
                                                : check_replay(command, input);
    report_free(&report);
    return status;
}
