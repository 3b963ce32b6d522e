#include "viz/report_run.h"

#include "ir/text/json.h"

enum { ENTRY_LIMIT = 2000 };

static cJSON *list_in(cJSON *data, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(data, key);
}

/* `rows` has each entry's place in the page's list, counting from 1. */
static void add_findings(const Timeline *timeline, const int *rows, cJSON *findings)
{
    Passages passages = timeline_passages(timeline);
    FOR_EACH (passage, &passages) {
        cJSON *item = json_append_object(findings);
        json_add_text(item, "text", passage->text);
        if (passage->entry >= 0 && rows[passage->entry])
            cJSON_AddNumberToObject(item, "entry", rows[passage->entry] - 1);
        json_add_text(item, "step", passage->step);
        json_add_text(item, "line", passage->line);
    }
    vec_free(&passages);
}

static cJSON *entry_json(const Timeline *timeline, int place)
{
    static const char *const triggers[] = {
        [TRIGGER_FIRST] = "first", [TRIGGER_RESUMED] = "resumed", [TRIGGER_GUARD] = "again"};
    const TimelineEntry *entry = &timeline->entries.items[place];
    cJSON *item = cJSON_CreateObject();
    cJSON_AddNumberToObject(item, "number", place);
    cJSON_AddNumberToObject(item, "lane", entry->lane);
    json_add_text(item, "id", entry->id);
    json_add_text(item, "function", entry->function);
    json_add_text(item, "place", entry->place);
    json_add_text(item, "kind",
                  entry->outcome >= OUTCOME_SKIPPED ? "lost" : triggers[entry->trigger]);
    json_add_text(item, "why", entry->why);
    json_add_text(item, "ending", entry->ending);
    json_add_text(item, "cache", entry->cache);
    json_add_text(item, "took", timeline_duration(timeline, entry));
    if (entry->start < 0)
        return item;
    json_add_text(item, "at", words_duration(timeline->log->context, entry->start));
    const double bars[] = {entry->start, entry->seconds, entry->backward_start,
                           entry->backward_seconds};
    cJSON_AddItemToObject(item, "bars",
                          cJSON_CreateDoubleArray(bars, entry->backward_seconds > 0 ? 4 : 2));
    return item;
}

/* Only the compilation that the page opens at must have the stage. */
static bool add_history(const Timeline *timeline, int entry, const char *stage, ReportSteps *shared,
                        cJSON *histories, Diagnostic *diagnostic)
{
    PassHistory history;
    history_of_logged(&history, timeline, entry);
    int start = history_choose(&history, stage, diagnostic);
    if (start >= 0)
        cJSON_AddItemToArray(histories, report_steps_json(shared, &history, start));
    history_free(&history);
    return start >= 0;
}

bool report_add_run(const ViewInput *viewed, const char *stage, ReportSteps *shared, cJSON *data,
                    Diagnostic *diagnostic)
{
    const Timeline *timeline = viewed->timeline;
    Context *context = timeline->log->context;
    cJSON *run = cJSON_AddObjectToObject(data, "run");
    cJSON *lanes = cJSON_AddArrayToObject(run, "lanes");
    FOR_EACH (lane, &timeline->lanes)
        cJSON_AddItemToArray(lanes, cJSON_CreateString(lane->name ? lane->name : ""));
    cJSON_AddNumberToObject(run, "span", timeline->span);
    json_add_text(run, "release", timeline->log->release);

    int count = timeline->entries.count, listed = MIN(count, ENTRY_LIMIT), opened = 0;
    IdList order = timeline_by_interest(timeline, viewed->entry);
    int *rows = NEW(int, count + 1), *history_of = NEW(int, count + 1);
    bool ok = true;
    for (int i = 0; ok && i < listed; i++) {
        rows[order.items[i]] = 1;
        if (report_steps_are_full(shared))
            continue;
        shared->holds_all = i == 0;
        ok = add_history(timeline, order.items[i], i ? NULL : stage, shared,
                         list_in(data, "histories"), diagnostic);
        history_of[order.items[i]] = ++opened;
    }
    cJSON *entries = cJSON_AddArrayToObject(run, "entries");
    for (int place = 0, row = 0; place < count; place++) {
        if (!rows[place])
            continue;
        cJSON *item = entry_json(timeline, place);
        if (history_of[place])
            cJSON_AddNumberToObject(item, "history", history_of[place] - 1);
        cJSON_AddItemToArray(entries, item);
        rows[place] = ++row;
    }
    cJSON_AddBoolToObject(run, "opens_at_one", viewed->entry >= 0);
    add_findings(timeline, rows, list_in(data, "findings"));
    if (listed < count)
        context_note(context, shared->notes,
                     "the timeline has %d of %d compilations: those with findings, and the slowest",
                     listed, count);
    if (ok && opened < listed)
        context_note(context, shared->notes,
                     "to keep the report small, %d of %d compilations open: --plan N adds another",
                     opened, count);
    vec_free(&order);
    free(rows);
    free(history_of);
    return ok;
}
