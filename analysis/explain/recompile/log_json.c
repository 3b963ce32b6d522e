#include "analysis/explain/recompile/log_findings.h"
#include "analysis/explain/recompile/recompile_findings.h"
#include "ir/text/json.h"

static void add_compilation(const Run *run, const Plan *plan, cJSON *item)
{
    json_add_text(item, "id", plan->id);
    json_add_text(item, "function", plan->function);
    json_add_text(item, "location", plan->location);
    cJSON_AddItemToObject(item, "seconds",
                          plan->seconds > 0 ? cJSON_CreateNumber(plan->seconds)
                                            : cJSON_CreateNull());
    cJSON_AddBoolToObject(item, "refused", plan->refused);
    cJSON *guards = cJSON_AddArrayToObject(item, "failed_guards");
    for (int i = 0; i < plan->guard_count; i++) {
        const FailedGuard *guard = &run->guards.items[plan->first_guard + i];
        cJSON *entry = failed_guard_json(guard);
        json_add_text(entry, "raw", guard->raw);
        cJSON_AddBoolToObject(entry, "nearest", guard->decisive);
        cJSON_AddItemToArray(guards, entry);
    }
}

cJSON *log_add_facts(const Log *log, const Log *own, cJSON *answer)
{
    cJSON *item = own == log ? answer : json_append_object(cJSON_GetObjectItem(answer, "others"));
    json_add_text(item, "process", log->others.count ? own->process : NULL);
    cJSON *list = cJSON_AddArrayToObject(item, "compilations");
    FOR_EACH (plan, &own->run.plans)
        add_compilation(&own->run, plan, json_append_object(list));
    cJSON_AddArrayToObject(item, recompile_topic.list);
    cJSON_AddArrayToObject(item, "fixes");
    list = cJSON_AddArrayToObject(item, "limit_hit");
    FOR_EACH (limit, &own->limits)
        cJSON_AddItemToArray(list, cJSON_CreateString(limit->function ? limit->function : ""));
    cJSON_AddArrayToObject(item, breaks_topic.list);
    if (own == log) {
        json_add_texts(answer, "ranks", &log->ranks);
        cJSON_AddArrayToObject(answer, "others");
        cJSON_AddBoolToObject(answer, "complete", log->shows_every_compile && !log->gaps.count);
    }
    return item;
}
