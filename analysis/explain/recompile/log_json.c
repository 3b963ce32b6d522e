#include "analysis/explain/recompile/log_print.h"
#include "analysis/explain/recompile/recompile_print.h"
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

static void add_fix(Context *context, LogFix fix, cJSON *fixes)
{
    if (!fix.message)
        return;
    cJSON *item = json_append_object(fixes);
    json_add_text(item, "message",
                  fix.python ? context_printf(context, "%s: %s", fix.message, fix.python)
                             : fix.message);
    json_add_text(item, "python", fix.python);
    cJSON_AddBoolToObject(item, "verified", fix.verified);
    cJSON_AddItemToObject(item, "compiles",
                          fix.verified ? cJSON_CreateNumber(fix.compiles) : cJSON_CreateNull());
}

static void add_function(Context *context, const LogFunction *function, cJSON *causes, cJSON *fixes)
{
    add_fix(context, function->replayed, fixes);
    FOR_EACH (cause, &function->causes) {
        const FailedGuard *first = cause->guards.items[0];
        cJSON *item = json_append_object(causes);
        json_add_text(item, "input", first->input);
        json_add_text(item, "kind", guard_kind_key(first->kind));
        json_add_text(item, "message", cause->message);
        json_add_text(item, "function", function->name);
        json_add_text(item, "location", cause->location);
        json_add_text(item, "raw", first->raw);
        cJSON_AddNumberToObject(item, "compiles", cause->guards.count - cause->hit_limit);
        add_fix(context, cause->fix, fixes);
    }
}

static void add_break(const LogReport *report, const GraphBreak *graph_break, cJSON *item)
{
    json_add_text(item, "location", graph_break->origin);
    json_add_text(item, "user_location", graph_break->location);
    json_add_text(item, "reason", graph_break->reason);
    cJSON_AddNumberToObject(item, "count", graph_break->count);
    cJSON_AddNumberToObject(item, "recompiles", break_recompiles(report, graph_break));
    json_add_text(item, "raw", graph_break->raw);
    add_fix(report->log->context, break_fix(graph_break), cJSON_AddArrayToObject(item, "fixes"));
}

static void add_process(const LogReport *report, cJSON *answer)
{
    const Log *log = report->log;
    cJSON *list = cJSON_AddArrayToObject(answer, "compilations");
    FOR_EACH (plan, &log->run.plans)
        add_compilation(&log->run, plan, json_append_object(list));
    cJSON *causes = cJSON_AddArrayToObject(answer, "causes"),
          *fixes = cJSON_AddArrayToObject(answer, "fixes");
    FOR_EACH (function, &report->functions)
        add_function(log->context, function, causes, fixes);
    list = cJSON_AddArrayToObject(answer, "limit_hit");
    FOR_EACH (limit, &log->limits)
        cJSON_AddItemToArray(list, cJSON_CreateString(limit->function ? limit->function : ""));
    list = cJSON_AddArrayToObject(answer, "graph_breaks");
    FOR_EACH (graph_break, &log->breaks)
        add_break(report, graph_break, json_append_object(list));
}

cJSON *log_json(const LogReport *report)
{
    const Log *log = report->log;
    cJSON *answer = json_new_answer();
    json_add_text(answer, "process", log->others.count ? log->process : NULL);
    add_process(report, answer);
    json_add_texts(answer, "ranks", &log->ranks);
    cJSON *others = cJSON_AddArrayToObject(answer, "others");
    FOR_EACH (other, &report->others) {
        cJSON *item = json_append_object(others);
        json_add_text(item, "process", other->log->process);
        add_process(other, item);
    }
    cJSON_AddBoolToObject(answer, "complete", log->shows_every_compile && !log->gaps.count);
    return answer;
}
