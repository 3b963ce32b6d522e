/* Dynamo's half of a diff of logs. Each fact is counted on both sides, under a key that leaves out
 * what an edit elsewhere would shift: compile ids and line numbers. */
#include "analysis/diff/logs.h"
#include "analysis/explain/recompile/log_report.h"

typedef struct {
    LogChange change; /* its message is what is counted */
    int counts[2];
    int order, function_order;
} Tally;

typedef struct {
    Context *context;
    VEC(Tally) tallies;
    Map places, functions;
} Tallies;

/* A resumed frame has a line in its name: torch_dynamo_resume_in_mix_at_15. */
static const char *stable_function(Context *context, const char *frame)
{
    int line = 0;
    const char *name = frame_user_function(context, frame ? frame : "unnamed frames", &line);
    return line ? context_printf(context, "%s, resumed", name) : name;
}

static void count(Tallies *all, int side, int amount, LogChange change)
{
    change.function = stable_function(all->context, change.function);
    change.code = change.code ? context_string(all->context, change.code) : NULL;
    const char *key[] = {change.function, context_string(all->context, change.message),
                         change.code};
    MapEntry *function = map_insert(&all->functions, change.function, strlen(change.function));
    MapEntry *entry = map_insert(&all->places, (const void *)key, sizeof key);
    function->number = function->number ? function->number : all->functions.count;
    if (!entry->number) {
        vec_push(&all->tallies,
                 (Tally){.order = all->tallies.count, .function_order = (int)function->number});
        entry->number = all->tallies.count;
    }
    all->tallies.items[entry->number - 1].change = change;
    all->tallies.items[entry->number - 1].counts[side] += amount;
}

static void count_plan(Tallies *all, int side, const Run *run, const Plan *plan)
{
    /* Only a trace lists first compilations, so it is the later ones that can be compared. */
    const char *slash = plan->id ? strrchr(plan->id, '/') : NULL;
    if (slash && strcmp(slash, "/0") == 0)
        return;
    if (!plan->refused)
        count(all, side, 1, (LogChange){0, "compilations", plan->function, "recompilations"});
    const FailedGuard *chosen = NULL;
    for (int i = plan->first_guard; i < plan->first_guard + plan->guard_count; i++)
        chosen = !chosen || run->guards.items[i].decisive ? &run->guards.items[i] : chosen;
    if (chosen)
        count(all, side, 1,
              (LogChange){0, "guard", plan->function,
                          context_printf(all->context, "failed %s guards%s%s",
                                         guard_kind_key(chosen->kind), chosen->input ? " on " : "",
                                         chosen->input ? chosen->input : "")});
}

static void count_log(Tallies *all, int side, const Log *log)
{
    FOR_EACH (limit, &log->limits)
        count(all, side, 1,
              (LogChange){0, "limit", limit->function, "hits of the recompile limit",
                          limit->location});
    FOR_EACH (plan, &log->run.plans)
        count_plan(all, side, &log->run, plan);
    FOR_EACH (split, &log->breaks)
        count(all, side, 1,
              (LogChange){0, "graph-break", split->function,
                          context_printf(all->context, "graph breaks (%s)",
                                         split->reason ? split->reason : "no reason given"),
                          split->location, split->code});
}

static int compare_tallies(const void *first, const void *second)
{
    const Tally *a = first, *b = second;
    return a->function_order != b->function_order ? a->function_order - b->function_order
                                                  : a->order - b->order;
}

bool log_diff_frames(LogDiff *diff)
{
    Tallies all = {diff->logs[0]->context};
    for (int side = 0; side < 2; side++)
        count_log(&all, side, diff->logs[side]);
    vec_sort(&all.tallies, compare_tallies);
    bool is_one_sided[2] = {true, true};
    FOR_EACH (tally, &all.tallies) {
        is_one_sided[0] &= !tally->counts[1];
        is_one_sided[1] &= !tally->counts[0];
        if (tally->counts[0] == tally->counts[1])
            continue;
        LogChange change = tally->change;
        change.sign = (char)(!tally->counts[0] ? '+' : !tally->counts[1] ? '-' : '~');
        change.message = context_printf(all.context, "%s: %d -> %d", change.message,
                                        tally->counts[0], tally->counts[1]);
        vec_push(&diff->changes, change);
    }
    if (is_one_sided[0] != is_one_sided[1])
        vec_push(&diff->remarks,
                 context_printf(all.context,
                                "%s shows no recompilation or graph break, as it also would with "
                                "those channels off.",
                                diff->logs[is_one_sided[0]]->name));
    bool compared =
        all.tallies.count || (diff->logs[0]->run.plans.count && diff->logs[1]->run.plans.count);
    vec_free(&all.tallies);
    map_free(&all.places);
    map_free(&all.functions);
    return compared;
}
