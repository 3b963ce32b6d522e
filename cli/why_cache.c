/* irwhy cache, of one run or of a run against an earlier one. */
#include "analysis/diff/logs.h"
#include "analysis/explain/cache/cache_findings.h"
#include "cli/why.h"

static bool study_run(LogStudy *study, Command *command, Operand *operand)
{
    study->log.wanted = LOG_CACHE_KEYS | LOG_SETUP;
    return why_study_log(study, command, &cache_topic, operand);
}

static bool study_earlier(LogStudy *study, Command *command, const char *path)
{
    Operand operand;
    bool done = operand_open(&operand, command, path) && study_run(study, command, &operand);
    operand_close(&operand);
    if (done && !study->log.cache->compiles.count)
        context_note(command->context, &command->notes,
                     "%s shows no lookup in the caches, so there is nothing to compare with",
                     study->log.name);
    return done;
}

Status why_cache(Command *command, const char *earlier_path, Operand *operand)
{
    LogStudy before = {0}, study = {0};
    bool done = (!earlier_path || study_earlier(&before, command, earlier_path)) &&
                study_run(&study, command, operand);
    if (done) {
        const Log *earlier = earlier_path && before.log.cache->compiles.count ? &before.log : NULL;
        MissCauses causes = cache_miss_causes(&study.log, earlier);
        log_diff_key_graphs(command->context, &causes);
        cache_answer(&study.log, earlier, &causes, &study.report);
        done = why_answer(command, &study.report);
        miss_causes_free(&causes);
    }
    log_study_free(&before);
    log_study_free(&study);
    return done ? STATUS_FINE : STATUS_ERROR;
}
