#include "analysis/explain/recompile/log_print.h"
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
    return !shows_graph || is_log ||
           diagnose(&command->diagnostic,
                    "%s is a graph, and breaks are found only in a log; to capture one: irwhy "
                    "breaks -- python your_script.py",
                    log->name);
}

/* A limit that was hit fails whatever the count, since it is what stopped the recompiles. */
static bool exceeds(Command *command, const Log *log)
{
    int64_t allowed = command->options.max_recompiles.value;
    if (log->recompiles <= allowed && !log->limits.count)
        return false;
    Buffer count = {0};
    buffer_count(&count, log->recompiles, "recompile");
    if (log->process)
        context_note(command->context, &command->notes,
                     "--max-recompiles %lld fails in %s, with %s", (long long)allowed, log->process,
                     log->limits.count ? "a limit hit" : count.data);
    buffer_free(&count);
    return true;
}

static Status check_recompiles(Command *command, const Log *log)
{
    bool fails = exceeds(command, log);
    FOR_EACH (other, &log->others)
        fails |= exceeds(command, other);
    if (fails)
        return STATUS_CHECK_FAILED;
    const char *lack =
        context_printf(command->context, "%s may not show every compilation", log->name);
    return operand_check_log(command, log, "--max-recompiles",
                             log->shows_every_compile ? NULL : lack);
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
        status = options->max_recompiles.given ? check_recompiles(command, &log) : STATUS_FINE;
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
