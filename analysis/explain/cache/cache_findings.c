#include "analysis/explain/cache/cache_findings.h"

#include "analysis/explain/cache/bypasses.h"
#include "ir/text/json.h"

enum { DETAILS_SHOWN = 3, TRIVIAL_SECONDS = 1 };

const Topic cache_topic = {"cache", "causes", "kind"};

typedef struct {
    Bypass bypass;
    const char *reason; /* of its first lookup */
    bool was_asked;     /* the cache was, but did not store the result */
    CacheTally tally;
} BypassCause;

typedef VEC(BypassCause) BypassCauses;

/* Freezing is what makes oneDNN's tensors, which is all that the FX graph cache then sees. */
static const char *root_reason(const CachedCompile *compile, const CacheLookup *lookup)
{
    const char *first = compile->lookups.items[0].reason;
    return first && strstr(first, "freezing") && strstr(lookup->reason, "mkldnn") ? first
                                                                                  : lookup->reason;
}

static BypassCauses find_bypasses(const Log *log)
{
    BypassCauses causes = {0};
    FrameIndex frames = frame_index_of(log);
    Map places = {0};
    FOR_EACH (compile, &log->cache->compiles) {
        FOR_EACH (lookup, &compile->lookups) {
            if (!lookup->reason)
                continue;
            const char *reason = root_reason(compile, lookup);
            Bypass bypass = bypass_explain(log, reason);
            MapEntry *place = map_insert(&places, bypass.clause, strlen(bypass.clause));
            if (!place->number || !causes.items) {
                vec_push(&causes, (BypassCause){bypass, reason, lookup->result == LOOKUP_MISS});
                place->number = causes.count;
            }
            cache_tally_add(&causes.items[place->number - 1].tally, compile,
                            cache_function(&frames, compile), lookup);
        }
    }
    frame_index_free(&frames);
    map_free(&places);
    return causes;
}

/* In the overview, the seconds of a recompile are its own finding's. */
static Finding *add_finding(Report *report, Section *section, const CacheTally *tally,
                            const char *key, const char *when)
{
    Context *context = report->context;
    CacheShare total = cache_tally_total(tally);
    double elsewhere = report->question ? 0 : total.recompiling;
    Finding *finding = report_add(
        report, (Finding){section, .cost = {.seconds = MAX(total.seconds - elsewhere, 0)},
                          .count = total.compiles, .key = key});
    if (elsewhere > 0 && finding->cost.seconds > 0)
        finding->extent = context_printf(context, "%s%s, besides %s in recompiles",
                                         words_seconds(context, finding->cost.seconds), when,
                                         words_seconds(context, elsewhere));
    else if (total.seconds > 0)
        finding->extent = context_printf(context, "%s%s%s", words_seconds(context, total.seconds),
                                         when, elsewhere > 0 ? ", all in recompiles" : "");
    cJSON *record = finding_add_record(finding);
    cJSON_AddNumberToObject(record, "compiles", total.compiles);
    cJSON_AddNumberToObject(record, "seconds", total.seconds);
    cJSON_AddArrayToObject(record, "differences");
    return finding;
}

static void add_bypasses(const Log *log, BypassCauses *causes, Section *section, Report *report)
{
    FOR_EACH (cause, causes) {
        const CacheTally *tally = &cause->tally;
        Finding *finding =
            add_finding(report, section, tally, cause->bypass.key, " at every start");
        double seconds = cache_tally_total(tally).seconds;
        bool is_one = tally->functions.count == 1;
        const char *verb = cause->was_asked ? is_one ? "is never stored in" : "are never stored in"
                           : is_one         ? "bypasses"
                                            : "bypass";
        finding->message = context_printf(log->context, "%s %s %s, because %s",
                                          cache_tally_functions(log->context, tally), verb,
                                          cache_tally_caches(tally), cause->bypass.clause);
        finding->raw =
            *cause->reason && !cache_reason_is_inferred(cause->reason) ? cause->reason : NULL;
        finding->tier = !report->question && seconds > 0 && seconds < TRIVIAL_SECONDS;
        if (cause->bypass.fix.message)
            vec_push(&finding->fixes, cause->bypass.fix);
        cache_tally_free(&cause->tally);
    }
    vec_free(causes);
}

static const char *tell_miss(Context *context, const CacheTally *tally)
{
    return context_printf(context, "%s missed %s", cache_tally_functions(context, tally),
                          cache_tally_caches(tally));
}

static void add_differences(const MissCause *cause, Finding *finding)
{
    cJSON *list = cJSON_GetObjectItemCaseSensitive(finding->records->child, "differences");
    FOR_EACH (difference, &cause->differences) {
        cJSON *item = json_append_object(list);
        json_add_text(item, "id", cause->id);
        json_add_text(item, "against", cause->rival);
        json_add_text(item, "part", difference->part);
        json_add_text(item, "setting", difference->setting);
        json_add_text(item, "from", difference->is_graph ? NULL : difference->before);
        json_add_text(item, "to", difference->is_graph ? NULL : difference->after);
        json_add_text(item, "message", difference->message);
    }
}

/* What a single run does show of a miss; or NULL. */
static const char *detail_of(const Log *log, const MissCause *cause)
{
    Context *context = log->context;
    const char *functions = cache_tally_functions(context, &cause->missed);
    if (cause->kind == MISS_GUARD)
        return context_printf(context, "For %s, %s.", functions,
                              miss_cause_clause(cause, log, NULL));
    if (cause->kind != MISS_OTHER_KEY || !cause->id || !cause->rival || cause->id == cause->rival)
        return NULL;
    return context_printf(context, "%s [%s] could not use the entry of [%s]: %s.", functions,
                          cause->id, cause->rival, miss_cause_differences(context, cause));
}

static void add_misses_as_one(const Log *log, const CacheTally *missed, const MissCauses *causes,
                              Section *section, Report *report)
{
    Finding *finding = add_finding(report, section, missed, CACHE_MISS_KEY, "");
    finding->tier = 1;
    finding->message = context_printf(log->context, "%s, which may only mean a cold start",
                                      tell_miss(log->context, missed));
    FOR_EACH (cause, causes) {
        const char *detail = detail_of(log, cause);
        if (detail && (report->all || finding->details.count < DETAILS_SHOWN))
            vec_push(&finding->details, detail);
        add_differences(cause, finding);
    }
    vec_push(&finding->details,
             "If the next start misses too, irwhy cache OLD NEW says why from the two traces.");
}

static void add_miss(const Log *log, const Log *earlier, const MissCause *cause, Section *section,
                     Report *report)
{
    static const char *const keys[] = {
        [MISS_UNMATCHED] = "new-graph", [MISS_GUARD] = "guard",
        [MISS_SAME_KEY] = "same-key",   [MISS_OTHER_KEY] = "other-key",
        [MISS_UNLISTED] = "other-key",  [MISS_UNEXPLAINED] = "other-key"};
    Finding *finding = add_finding(report, section, &cause->missed, keys[cause->kind], "");
    finding->message =
        context_printf(log->context, "%s: %s", tell_miss(log->context, &cause->missed),
                       miss_cause_clause(cause, log, earlier));
    for (int i = DETAILS_SHOWN; report->all && i < cause->differences.count; i++)
        vec_push(&finding->details,
                 context_printf(log->context, "Also, %s.", cause->differences.items[i].message));
    add_differences(cause, finding);
    if (cause->kind != MISS_SAME_KEY)
        return;
    vec_push(&finding->fixes, (Fix){"set TORCHINDUCTOR_CACHE_DIR to one folder that outlasts the "
                                    "job, as the default under /tmp may not"});
    if (!log_is_known_older(log, 7))
        vec_push(&finding->fixes,
                 (Fix){"or carry the entries from the end of one run to the start of the next",
                       "artifacts, _ = torch.compiler.save_cache_artifacts()\n"
                       "torch.compiler.load_cache_artifacts(artifacts)"});
}

void cache_findings(const Log *log, Report *report)
{
    BypassCauses bypasses = find_bypasses(log);
    CacheTally missed = cache_tally_of(log, LOOKUP_MISS);
    if (bypasses.count || missed.functions.count) {
        Section *section = report_add_section(report, (Section){&cache_topic});
        add_bypasses(log, &bypasses, section, report);
        if (missed.functions.count)
            add_misses_as_one(log, &missed, &(MissCauses){0}, section, report);
    } else if (log->cache->compiles.count) {
        cache_print_summary(log, &report_add_section(report, (Section){&cache_topic})->opening);
    }
    cache_tally_free(&missed);
}

void cache_answer(const Log *log, const Log *earlier, const MissCauses *causes, Report *report)
{
    Section *section = report_add_section(report, (Section){&cache_topic});
    BypassCauses bypasses = find_bypasses(log);
    CacheTally missed = cache_tally_of(log, LOOKUP_MISS);
    cache_print_summary(log, &section->opening);
    add_bypasses(log, &bypasses, section, report);
    if (!earlier && missed.functions.count)
        add_misses_as_one(log, &missed, causes, section, report);
    for (int i = 0; earlier && i < causes->count; i++) {
        if (causes->items[i].missed.functions.count)
            add_miss(log, earlier, &causes->items[i], section, report);
    }
    cache_tally_free(&missed);
    report->listing = (Listing){cache_print_lookups, log, 2};
    if (report->facts) {
        cache_add_lookups(log, report->facts);
        cJSON_AddArrayToObject(report->facts, cache_topic.list);
    }
}
