/* What changed in the versions, the settings and the environment between two runs. */
#include <fnmatch.h>

#include "analysis/diff/logs.h"
#include "analysis/logs/setup.h"
#include "analysis/logs/timing.h"

static const char *const incidental[] = {
    /* Where things are, and which job this is. */
    "*_DIR", "*_dir", "*_dir_root", "*_FILE", "*_file", "*_PATH", "*_path", "*_HOME", "*_ID",
    "*.job_id", "TORCHELASTIC_*",
    /* How it was logged. */
    "TORCH_TRACE", "TORCH_LOGS*", "TORCH_COMPILE_DEBUG*", "*.config.trace.*",
    /* What PyTorch sets for itself on the way, and so not in a run that its caches serve. */
    "_*", "*.config.compile_threads",
    /* What should not be printed. */
    "*TOKEN*", "*SECRET*", "*PASSWORD*", "*_KEY", "*_PSK"};

static bool is_incidental(const char *name)
{
    for (int i = 0; i < COUNT_OF(incidental); i++) {
        if (fnmatch(incidental[i], name, 0) == 0)
            return true;
    }
    return false;
}

static bool is_alike(const char *a, const char *b)
{
    const char *address = strstr(a, " at 0x");
    return a == b || (address && strncmp(a, b, (size_t)(address - a) + strlen(" at 0x")) == 0);
}

/* PyTorch patches some settings for some compilations, so one value in common is no change. */
static bool share_value(const RunFact *before, const RunFact *after)
{
    FOR_EACH (old, &before->values) {
        FOR_EACH (new, &after->values) {
            if (is_alike(*old, *new))
                return true;
        }
    }
    return false;
}

static void add_change(LogDiff *diff, const RunFact *before, const RunFact *after)
{
    Context *context = diff->context;
    const RunFact *fact = after ? after : before;
    const char *from = before ? before->values.items[0] : NULL,
               *to = after ? after->values.items[0] : NULL;
    const char *message =
        !to     ? context_printf(context, "%s is no longer set; it was %s", fact->name, from)
        : !from ? context_printf(context, "%s is now set, to %s", fact->name, to)
                : context_printf(context, "%s is now %s", fact->name,
                                 words_contrast(context, from, to));
    log_diff_add(diff, LAYER_SETUP,
                 (LogChange){'~', fact->kind == FACT_VERSION ? "version" : "setting", NULL, message,
                             .setting = fact->name, from, to});
}

static void compare_facts(LogDiff *diff, RunFactKind kind)
{
    const RunSetup *before = diff->logs[0]->setup, *after = diff->logs[1]->setup;
    bool lists_all = kind >= FACT_OVERRIDE;
    FOR_EACH (fact, &after->facts) {
        const RunFact *old = fact->kind == kind ? setup_fact(before, fact->name) : NULL;
        if (fact->kind == kind && (old ? !share_value(old, fact) : lists_all) &&
            !is_incidental(fact->name))
            add_change(diff, old, fact);
    }
    FOR_EACH (fact, &before->facts) {
        if (lists_all && fact->kind == kind && !setup_fact(after, fact->name) &&
            !is_incidental(fact->name))
            add_change(diff, fact, NULL);
    }
}

static void compare_processes(LogDiff *diff)
{
    const LogTiming *before = diff->logs[0]->timing, *after = diff->logs[1]->timing;
    if (before && after && before->process_count != after->process_count)
        log_diff_add(
            diff, LAYER_SETUP,
            (LogChange){'~', "setting", NULL,
                        context_printf(diff->context, "%d process%s compiled, not %d",
                                       after->process_count, after->process_count == 1 ? "" : "es",
                                       before->process_count)});
}

bool log_diff_setup(LogDiff *diff)
{
    static const RunFactKind order[] = {FACT_VERSION, FACT_ENVIRONMENT, FACT_CONFIG, FACT_OVERRIDE};
    bool compared = false;
    for (int i = 0; i < COUNT_OF(order); i++) {
        if (diff->logs[0]->setup->shows[order[i]] && diff->logs[1]->setup->shows[order[i]]) {
            compare_facts(diff, order[i]);
            compared |= order[i] != FACT_VERSION;
        }
    }
    compare_processes(diff);
    return compared;
}
