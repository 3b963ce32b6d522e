#include "analysis/explain/recompile/recompile_findings.h"
#include "ir/text/json.h"

cJSON *failed_guard_json(const FailedGuard *guard)
{
    cJSON *item = cJSON_CreateObject();
    json_add_text(item, "kind", guard_kind_key(guard->kind));
    json_add_text(item, "input", guard->input);
    json_add_text(item, "message", guard->message);
    json_add_text(item, "expected", guard->expected);
    json_add_text(item, "actual", guard->actual);
    json_add_text(item, "location", guard->location);
    cJSON_AddNumberToObject(item, "plan", guard->plan);
    return item;
}

/* Null for "none", and otherwise counting from `first`. */
static void add_place(cJSON *item, const char *key, int place, int first)
{
    cJSON_AddItemToObject(item, key,
                          place < 0 ? cJSON_CreateNull() : cJSON_CreateNumber(place + first));
}

void call_record_json(const CallRecord *record, cJSON *item)
{
    cJSON_AddNumberToObject(item, "compiles", record->compiles);
    add_place(item, "plan", record->plan, 0);
    cJSON *events = cJSON_AddArrayToObject(item, "events");
    for (CallEvents event = EVENT_PROFILE; event <= EVENT_LIMIT; event <<= 1) {
        if (record->events & event)
            cJSON_AddItemToArray(events, cJSON_CreateString(event_name(event)));
    }
    if (!record->events)
        cJSON_AddItemToArray(events, cJSON_CreateString(event_name(0)));
}

static void add_call(const Run *run, const CallRecord *record, cJSON *item)
{
    call_record_json(record, item);
    cJSON *guards = cJSON_AddArrayToObject(item, "failed_guards");
    for (int i = 0; i < record->guard_count; i++)
        cJSON_AddItemToArray(guards,
                             failed_guard_json(&run->guards.items[record->first_guard + i]));
}

static void add_plan(const Run *run, const Plan *plan, cJSON *item)
{
    cJSON_AddNumberToObject(item, "id", (double)(plan - run->plans.items));
    add_place(item, "parent", plan->parent, 0);
    add_place(item, "compiled_at", plan->compiled_at, 1);
    json_add_text(item, "summary", plan->summary);
    cJSON *symbols = cJSON_AddArrayToObject(item, "symbols");
    FOR_EACH (symbol, &plan->symbols) {
        cJSON *entry = json_append_object(symbols);
        json_add_text(entry, "name", symbol->name);
        json_add_text(entry, "born", symbol->born);
        cJSON_AddBoolToObject(entry, "fixed", symbol->fixed);
        json_add_text(entry, "fixed_at", symbol->fixed_at);
    }
}

void run_add_facts(const Run *run, cJSON *answer)
{
    json_add_text(answer, "pipeline", run->job.pipeline.name);
    cJSON *list = cJSON_AddArrayToObject(answer, "calls");
    FOR_EACH (record, &run->calls)
        add_call(run, record, json_append_object(list));
    list = cJSON_AddArrayToObject(answer, "plans");
    FOR_EACH (plan, &run->plans)
        add_plan(run, plan, json_append_object(list));
    cJSON_AddArrayToObject(answer, recompile_topic.list);
    cJSON_AddArrayToObject(answer, "fixes");
}
