#include "analysis/explain/log_print.h"
#include "cli/why.h"
#include "ir/text/json.h"

static bool read_log(Command *command, Operand *operand, const char *question, Log *log)
{
    bool shows_script = operand_shows_script(operand);
    bool shows_graph = operand->kind == OPERAND_GRAPH && operand_shows_graph(operand);
    if (!operand_read_log(operand, command, log))
        return false;
    bool is_log = log->channels.count || log->run.plans.count || log->breaks.count;
    if (shows_script && !is_log)
        return diagnose(
            &command->diagnostic,
            "%s is a Python script, not a log; to run it and capture one: irwhy %s -- python %s",
            log->name, question, strcmp(operand->path, "-") == 0 ? "FILE" : operand->path);
    if (shows_graph)
        context_note(command->context, &command->notes,
                     "this looks like a graph, and breaks are found only in a log");
    return true;
}

static Status answer(Command *command, Operand *operand, const char *question, LogParts wanted,
                     void (*print)(const LogReport *, bool, Screen *))
{
    const Options *options = &command->options;
    Log log = {.wanted = wanted};
    Status status = STATUS_ERROR;
    if (read_log(command, operand, question, &log)) {
        LogReport report;
        log_report(&report, &log);
        if (options->json)
            json_finish(log_json(&report), &command->answer.text);
        else
            print(&report, options->all, &command->answer);
        if (log.limits.count && !log_has_channel(&log, "trace") && report.recompiles == 0)
            context_note(
                command->context, &command->notes,
                "the warning gives only the last reason: TORCH_LOGS=recompiles logs them all");
        bool too_many = report.recompiles > options->max_recompiles.value || log.limits.count;
        status = options->max_recompiles.given && too_many ? STATUS_CHECK_FAILED : STATUS_FINE;
        log_report_free(&report);
    }
    log_free(&log);
    return status;
}

Status why_recompile_log(Command *command, Operand *operand)
{
    return answer(command, operand, "recompile", LOG_COMPILATIONS | LOG_INPUTS,
                  log_print_recompiles);
}

Status why_breaks(Command *command, Operand *operand)
{
    return answer(command, operand, "breaks", LOG_COMPILATIONS, log_print_breaks);
}
