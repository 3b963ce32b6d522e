/* A report as JSON: a question's findings in its own lists, or the overview's in one. */
#include "analysis/report/report.h"
#include "ir/text/json.h"

void fix_add_json(Context *context, const Fix *fix, cJSON *fixes)
{
    cJSON *item = json_append_object(fixes);
    Buffer text = {0};
    buffer_printf(&text, fix->python ? "%s: %s" : "%s", fix->message, fix->python);
    if (fix->effect || !fix->python)
        buffer_printf(&text, fix->effect ? ". %s." : ".", fix->effect);
    json_add_text(item, "message", text.data);
    buffer_free(&text);
    json_add_text(item, "action", fix->message);
    json_add_text(item, "python", fix->python);
    cJSON_AddBoolToObject(item, "verified", fix_is_verified(fix));
    if (fix->edit_count)
        json_add_text(item, "diff", fix_diff(context, fix));
    if (fix->kernels) {
        cJSON_AddNumberToObject(item, "bytes_saved", fix->before.bytes - fix->after.bytes);
        cJSON_AddNumberToObject(item, "launches_saved", fix->before.launches - fix->after.launches);
        cJSON_AddItemToObject(item, "kernels", cJSON_Parse(fix->kernels));
    }
    if (fix->calls) {
        cJSON_AddNumberToObject(item, "compiles", fix->after.compiles);
        cJSON_AddNumberToObject(item, "compiles_before", fix->before.compiles);
        cJSON_AddNumberToObject(item, "calls", fix->calls);
    } else {
        cJSON_AddNullToObject(item, "compiles");
    }
}

static cJSON *list_in(cJSON *object, const char *key)
{
    cJSON *list = cJSON_GetObjectItemCaseSensitive(object, key);
    return list ? list : cJSON_AddArrayToObject(object, key);
}

static void add_default(cJSON *record, const char *key, const char *text)
{
    if (key && !json_member(record, key))
        json_add_text(record, key, text);
}

static void add_records(Report *report, Finding *finding)
{
    const Section *section = finding->section;
    const Topic *topic = section->topic;
    cJSON *home = section->json ? section->json : report->facts, *list = list_in(home, topic->list);
    cJSON *fixes = topic->pools_fixes ? list_in(home, "fixes") : cJSON_CreateArray();
    for (int i = 0; !section->is_told && i < section->fixes.count; i++)
        fix_add_json(report->context, &section->fixes.items[i], fixes);
    report_complete(report, finding);
    FOR_EACH (fix, &finding->fixes)
        fix_add_json(report->context, fix, fixes);
    if (!finding->records)
        finding_add_record(finding);
    for (cJSON *record; (record = cJSON_DetachItemFromArray(finding->records, 0));) {
        add_default(record, topic->key, finding->key);
        add_default(record, "message", finding->message);
        add_default(record, "location", finding->line.location);
        add_default(record, finding->raw ? "raw" : NULL, finding->raw);
        if (!topic->pools_fixes)
            cJSON_AddItemToObject(record, "fixes", cJSON_Duplicate(fixes, true));
        cJSON_AddItemToArray(list, record);
    }
    if (!topic->pools_fixes)
        cJSON_Delete(fixes);
}

static void add_finding(Report *report, Finding *finding, cJSON *item)
{
    const Section *section = finding->section;
    report_complete(report, finding);
    json_add_text(item, "topic", section->topic->name);
    json_add_text(item, "key", finding->key);
    json_add_text(item, "process", section->process);
    json_add_text(item, "function", section->function);
    json_add_text(item, "location", finding->line.location);
    json_add_text(item, "subject", finding->subject);
    json_add_text(item, "message", finding->message);
    json_add_texts(item, "details", &finding->details);
    json_add_text(item, "raw", finding->raw);
    cJSON_AddNumberToObject(item, "count", finding->count);
    cJSON *cost = cJSON_AddObjectToObject(item, "cost");
    cJSON_AddNumberToObject(cost, "failures", finding->cost.failures);
    cJSON_AddNumberToObject(cost, "uncompiled", finding->cost.uncompiled);
    cJSON_AddNumberToObject(cost, "seconds", finding->cost.seconds);
    cJSON_AddNumberToObject(cost, "compiles", finding->cost.compiles);
    cJSON_AddNumberToObject(cost, "breaks", finding->cost.breaks);
    cJSON_AddNumberToObject(cost, "bytes", finding->cost.bytes);
    cJSON_AddItemToObject(item, "records",
                          finding->records ? cJSON_Duplicate(finding->records, true)
                                           : cJSON_CreateArray());
    cJSON *fixes = cJSON_AddArrayToObject(item, "fixes");
    FOR_EACH (fix, &finding->fixes)
        fix_add_json(report->context, fix, fixes);
}

static void add_screen(cJSON *list, const Screen *screen)
{
    if (screen->text.length)
        cJSON_AddItemToArray(list, cJSON_CreateString(buffer_text(&screen->text)));
}

static void finish(Report *report, cJSON *answer, Buffer *out)
{
    if (report->trials)
        cJSON_AddItemToObject(answer, "trials", report->trials);
    report->trials = NULL;
    json_finish(answer, out);
}

void report_write_json(Report *report, Buffer *out)
{
    report_rank(report);
    if (report->facts) {
        FOR_EACH (finding, &report->findings)
            add_records(report, finding);
        finish(report, report->facts, out);
        report->facts = NULL;
        return;
    }
    cJSON *answer = json_new_answer(), *list = cJSON_AddArrayToObject(answer, "summary");
    add_screen(list, &report->summary);
    FOR_EACH (section, &report->sections)
        add_screen(list, &(*section)->opening);
    list = cJSON_AddArrayToObject(answer, "findings");
    FOR_EACH (finding, &report->findings) {
        if (!finding->routine || report->all)
            add_finding(report, finding, json_append_object(list));
    }
    finish(report, answer, out);
}
