#include "analysis/explain/cache/cache_findings.h"
#include "analysis/explain/recompile/log_findings.h"
#include "analysis/explain/time/run_summary.h"
#include "cli/why.h"

static bool read_log(Command *command, Operand *operand, Log *log)
{
    const Topic *question = log->report->question;
    bool shows_script = operand_shows_script(operand);
    bool shows_graph = operand->kind == OPERAND_GRAPH && operand_shows_graph(operand);
    if (!operand_read_log(operand, command, log))
        return false;
    bool has_kernels = log->inductor && log->inductor->graphs.count;
    bool is_log = has_kernels || log->channels.count || log->run.plans.count || log->breaks.count ||
                  log->report->sections.count;
    if (shows_script && !is_log)
        return diagnose(
            &command->diagnostic,
            "%s is a Python script, not a log; to run it and capture one: irwhy %s%s-- python %s",
            log->name, question ? question->name : "", question ? " " : "",
            strcmp(operand->path, "-") == 0 ? "FILE" : operand->path);
    return !shows_graph || is_log ||
           diagnose(&command->diagnostic,
                    "%s is a graph, and %s only in a log; to capture one: irwhy %s -- python "
                    "your_script.py",
                    log->name, question == &cache_topic ? "the caches show" : "breaks are found",
                    question == &cache_topic ? "cache" : "breaks");
}

static Status check_kernels(Command *command, const Log *log, const KernelReport *report)
{
    bool has_failed = log->failures.count > 0;
    FOR_EACH (other, &log->others)
        has_failed |= other->failures.count > 0;
    if (has_failed)
        return operand_check_log(command, log, "--require-fused",
                                 "a compilation failed: see irwhy breaks");
    FOR_EACH (boundary, &report->boundaries) {
        if (boundary_is_fault(boundary))
            return STATUS_CHECK_FAILED;
    }
    const char *lack = report->missing.count ? "the log lacks some of Inductor's decisions"
                       : log->inductor->cache_hits
                           ? "some graphs came from Inductor's cache, and are not in the log"
                           : NULL;
    return operand_check_log(command, log, "--require-fused", lack);
}

/* Every analysis of a log adds its findings here, so irdiff compares them too. */
static bool add_findings(Command *command, Log *log, KernelReport *kernels, Report *report)
{
    if (report->question == &cache_topic) /* which may have a second log to read first */
        return true;
    if (report_wants(report, &fusion_topic) && kernels_report(kernels, log, &command->diagnostic))
        kernels_findings(kernels, report);
    else if (report->question == &fusion_topic)
        return false;
    if (!report->question)
        run_summarise(log, report);
    if (report->question != &fusion_topic)
        log_findings(log, report);
    if (!report->question) {
        unrolled_findings(log, report);
        cache_findings(log, report);
    }
    return true;
}

bool why_study_log(LogStudy *study, Command *command, const Topic *question, Operand *operand)
{
    Report *report = &study->report;
    Log *log = &study->log;
    *report = why_begin(command, question);
    log->report = report;
    log->wanted |= report_wants(report, &cache_topic) ? LOG_CACHE : 0;
    log->wanted |= question ? 0 : LOG_TIMING;
    log->wanted |= LOG_COMPILATIONS | (report_wants(report, &fusion_topic) ? LOG_KERNELS : 0) |
                   (report_wants(report, &recompile_topic) ? LOG_INPUTS : 0);
    return read_log(command, operand, log) && add_findings(command, log, &study->kernels, report);
}

void log_study_free(LogStudy *study)
{
    report_free(&study->report);
    kernels_report_free(&study->kernels);
    log_free(&study->log);
}

static Status answer(Command *command, Log *log, KernelReport *kernels, Report *report)
{
    const Options *options = &command->options;
    if (log->limits.count && !log_has_channel(log, "trace") && log->recompiles == 0)
        context_note(command->context, &command->notes,
                     "the warning gives only the last reason: TORCH_LOGS=recompiles logs them all");
    if (!why_answer(command, report))
        return STATUS_ERROR;
    return options->require_fused ? check_kernels(command, log, kernels)
                                  : why_check_log(command, log);
}

Status why_log(Command *command, const Topic *question, Operand *operand)
{
    if (question == &fusion_topic && (command->options.value || command->options.between.count)) {
        diagnose(&command->diagnostic,
                 "--value and --between ask about a graph: for Inductor's log, use --all");
        return STATUS_ERROR;
    }
    LogStudy study = {0};
    Status status = why_study_log(&study, command, question, operand)
                        ? answer(command, &study.log, &study.kernels, &study.report)
                        : STATUS_ERROR;
    log_study_free(&study);
    return status;
}
