/* The caches in two runs. Another key is a change. The same key is none, whether or not it hit. */
#include "analysis/diff/edits.h"
#include "analysis/diff/logs.h"
#include "analysis/explain/cache/cache_findings.h"

enum { GRAPHS_COMPARED = 32, EDITS_TOLD = 2 };

static void tell_graph(Context *context, KeyDifference *difference)
{
    GraphEdits edits = {0};
    Buffer text = {0};
    graph_find_edits(context, difference->before, difference->after, &edits);
    for (int i = 0; i < MIN(edits.count, EDITS_TOLD); i++)
        buffer_printf(&text, "%s%s", i ? ", " : "the graph is another: ", edits.items[i].message);
    buffer_puts(&text, edits.count > EDITS_TOLD ? ", and more" : "");
    const char *message = context_take(context, &text);
    difference->message = edits.count ? message : difference->message;
    vec_free(&edits);
}

void log_diff_key_graphs(Context *context, MissCauses *causes)
{
    for (int i = 0; i < MIN(causes->count, GRAPHS_COMPARED); i++) {
        FOR_EACH (difference, &causes->items[i].differences) {
            if (difference->is_graph && difference->before && difference->after)
                tell_graph(context, difference);
        }
    }
}

static void add_other_key(LogDiff *diff, const MissCause *cause)
{
    Context *context = diff->context;
    bool has_missed = cause->missed.functions.count;
    const CacheTally *tally = has_missed ? &cause->missed : &cause->found;
    double seconds = has_missed ? cache_tally_total(tally).seconds : 0;
    Buffer text = {0};
    buffer_printf(&text, has_missed ? "%s missed %s: %s" : "%s hit %s under another key: %s",
                  cache_tally_functions(context, tally), cache_tally_caches(tally),
                  miss_cause_clause(cause, diff->logs[1], diff->logs[0]));
    if (seconds > 0)
        buffer_printf(&text, "  (%s)", words_seconds(context, seconds));
    log_diff_add(diff, LAYER_EFFECT,
                 (LogChange){has_missed ? '+' : '~', cache_topic.name,
                             tally->functions.count == 1 ? tally->functions.items[0] : NULL,
                             context_take(context, &text), .cost = {.seconds = seconds}});
}

static bool has_result(const Log *log, LookupResult result)
{
    CacheTally tally = cache_tally_of(log, result);
    bool has_any = tally.functions.count;
    cache_tally_free(&tally);
    return has_any;
}

static void remark_on_same_key(LogDiff *diff, const MissCause *cause)
{
    const Log *before = diff->logs[0], *after = diff->logs[1];
    if (!has_result(after, LOOKUP_HIT) && !has_result(before, LOOKUP_MISS))
        context_note(diff->context, &diff->remarks,
                     "%s found the caches warm, and %s found them cold.", before->name,
                     after->name);
    context_note(diff->context, &diff->remarks, "In %s, %s missed %s: %s.", after->name,
                 cache_tally_functions(diff->context, &cause->missed),
                 cache_tally_caches(&cause->missed), miss_cause_clause(cause, after, before));
}

bool log_diff_caches(LogDiff *diff)
{
    const Log *before = diff->logs[0], *after = diff->logs[1];
    if (!before->cache->compiles.count || !after->cache->compiles.count)
        return false;
    MissCauses causes = cache_miss_causes(after, before);
    log_diff_key_graphs(diff->context, &causes);
    if (has_result(before, LOOKUP_MISS) && has_result(after, LOOKUP_HIT) &&
        !has_result(after, LOOKUP_MISS))
        context_note(diff->context, &diff->remarks,
                     "%s found the caches %s, and %s found them warm.", before->name,
                     has_result(before, LOOKUP_HIT) ? "partly cold" : "cold", after->name);
    FOR_EACH (cause, &causes) {
        /* A graph that is new is told as that, by the comparison of findings or of code. */
        if (cause->kind == MISS_SAME_KEY)
            remark_on_same_key(diff, cause);
        else if (cause->kind != MISS_UNMATCHED)
            add_other_key(diff, cause);
    }
    miss_causes_free(&causes);
    return true;
}
