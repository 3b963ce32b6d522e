/* irdiff of two runs of torch.compile. */
#include <sys/stat.h>

#include "analysis/diff/logs.h"
#include "cli/sides.h"
#include "cli/why.h"
#include "ir/text/json.h"

/* A pipe cannot be looked at and then read again, so it is taken to be of the other side's kind. */
static bool is_log(Command *command, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    if (S_ISDIR(status.st_mode))
        return log_is_folder(command->context, path);
    Operand operand = {0};
    bool found = S_ISREG(status.st_mode) && operand_open(&operand, command, path) &&
                 operand.kind == OPERAND_LOG && log_recognise(path, log_lines_peek(&operand.lines));
    operand_close(&operand);
    return found;
}

bool sides_are_logs(Command *command)
{
    const StringList *operands = &command->options.operands;
    return operands->count == 2 && !command->options.stages &&
           (is_log(command, operands->items[0]) || is_log(command, operands->items[1]));
}

static bool study_run(Command *command, const char *path, LogStudy *study)
{
    Operand operand;
    bool done = operand_open(&operand, command, path);
    /* The log of a run that never recompiled may be empty. */
    if (done && operand.kind != OPERAND_LOG && operand_shows_graph(&operand))
        done = diagnose(
            &command->diagnostic,
            "%s holds a graph and the other file a torch.compile log: compare two of a kind", path);
    study->log.wanted = LOG_DIFF_PARTS;
    done = done && why_study_log(study, command, NULL, &operand);
    operand_close(&operand);
    return done;
}

Status sides_diff_logs(Command *command)
{
    const Options *options = &command->options;
    LogStudy before = {0}, after = {0};
    LogDiff diff = {command->context, {&before.log, &after.log}, {&before.report, &after.report}};
    Status status = STATUS_ERROR;
    if (study_run(command, options->operands.items[0], &before) &&
        study_run(command, options->operands.items[1], &after) &&
        log_diff(&diff, &command->diagnostic)) {
        if (options->json)
            json_finish(log_diff_json(&diff), &command->answer.text);
        else
            log_diff_print(&diff, options->all, &command->answer);
        status = diff.changes.count ? STATUS_CHECK_FAILED : STATUS_FINE;
    }
    log_diff_free(&diff);
    log_study_free(&before);
    log_study_free(&after);
    return status;
}
