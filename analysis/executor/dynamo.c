/* torch.compile's cache: the entry used last is tried first, and a call that none serves is
 * compiled, until there are as many entries as the limit allows. */
#include "analysis/executor/dynamo.h"

/* Calls that the limit refuses are run, to see that they fit the graph, for this many steps. */
enum { REFUSED_STEP_BUDGET = 200000 };

typedef struct {
    Run *run;
    VEC(CacheEntry *) cache; /* the most recently used first */
    int calls_seen;
    InputHistory history;
    int64_t refused_steps;
    Buffer text;
} Dynamo;

static void *begin(Run *run)
{
    if (!dynamo_check_marks(&run->job, run->diagnostic))
        return NULL;
    Dynamo *dynamo = NEW(Dynamo, 1);
    dynamo->run = run;
    return dynamo;
}

static void move_to_front(Dynamo *dynamo, int plan)
{
    CacheEntry **entries = dynamo->cache.items;
    for (int i = 1; i < dynamo->cache.count && entries[0]->plan != plan; i++) {
        CacheEntry *entry = entries[i];
        entries[i] = entries[0];
        entries[0] = entry;
    }
}

/* The run passes on no repeated call, but those reorder the cache too. */
static void order_by_use(Dynamo *dynamo)
{
    const Run *run = dynamo->run;
    for (; dynamo->calls_seen < run->calls.count - 1; dynamo->calls_seen++) {
        int plan = run->calls.items[dynamo->calls_seen].plan;
        if (plan >= 0)
            move_to_front(dynamo, plan);
    }
}

/* Records why each entry failed, and gives the nearest one's plan. */
static int explain_miss(Dynamo *dynamo, const CacheEntry *nearest)
{
    FOR_EACH (entry, &dynamo->cache) {
        FailedGuard guard = dynamo_explain(*entry, &dynamo->text);
        guard.decisive = *entry == nearest;
        vec_push(&dynamo->run->guards, guard);
    }
    return nearest ? nearest->plan : -1;
}

static bool check_marks_held(const CacheEntry *entry, Diagnostic *diagnostic)
{
    FOR_EACH (symbol, &entry->symbols) {
        if (!symbol->marked || !symbol->fixed_by)
            continue;
        const char *location = graph_node(entry->graph, symbol->fixed_by)->location;
        return diagnose_at(diagnostic, node_position(entry->graph, symbol->fixed_by),
                           "%s is marked dynamic, but %s%s%s fixes it to %lld; "
                           "PyTorch raises ConstraintViolationError",
                           dynamo_slot_name(entry, symbol->born),
                           node_op_name(entry->graph, symbol->fixed_by), location ? " at " : "",
                           location ? location : "", (long long)symbol->size.value);
    }
    return true;
}

static bool compile(Dynamo *dynamo, const Call *call, int parent, CallRecord *record)
{
    Run *run = dynamo->run;
    CacheEntry *entry = NEW(CacheEntry, 1);
    *entry = (CacheEntry){run->job.input, run->plans.count};
    vec_push(&dynamo->cache, entry);
    Plan *plan = run_add_plan(run, parent);
    dynamo_list_inputs(entry, call);
    if (!dynamo_find_used(entry, run) ||
        !dynamo_make_symbols(entry, &dynamo->history, &plan->job, run->diagnostic) ||
        !dynamo_trace(entry, run))
        return false;
    dynamo_make_checks(entry);
    dynamo_describe(entry, plan);
    plan->job.input_types = dynamo_input_types(entry);
    run_count_compile(run, plan);
    record->plan = entry->plan;
    return check_marks_held(entry, run->diagnostic);
}

static bool run_uncompiled(Dynamo *dynamo, const Call *call, CallRecord *record)
{
    record->events = EVENT_LIMIT;
    if (dynamo->run->is_live || dynamo->refused_steps > REFUSED_STEP_BUDGET)
        return true;
    Evaluator evaluator = run_evaluator(dynamo->run);
    bool fits = eval_graph(&evaluator, call->arguments);
    dynamo->refused_steps += evaluator.steps + 1;
    evaluator_free(&evaluator);
    return fits;
}

static bool take_call(void *state, const Call *call, CallRecord *record)
{
    Dynamo *dynamo = state;
    order_by_use(dynamo);
    const CacheEntry *nearest = NULL;
    int fewest = 0;
    FOR_EACH (place, &dynamo->cache) {
        CacheEntry *entry = *place;
        int differences = dynamo_compare(entry, call);
        if (differences == 0) {
            record->plan = entry->plan;
            return true;
        }
        if (!nearest || differences < fewest ||
            (differences == fewest && entry->plan > nearest->plan)) {
            nearest = entry;
            fewest = differences;
        }
    }
    int parent = explain_miss(dynamo, nearest);
    return dynamo->cache.count < dynamo->run->job.pipeline.settings.recompile_limit
               ? compile(dynamo, call, parent, record)
               : run_uncompiled(dynamo, call, record);
}

static void entry_free(CacheEntry *entry)
{
    FOR_EACH (check, &entry->checks)
        vec_free(&check->symbols);
    arena_free(&entry->arena);
    size_scope_free(&entry->scope);
    vec_free(&entry->inputs);
    vec_free(&entry->symbols);
    vec_free(&entry->checks);
    vec_free(&entry->needed);
    free(entry);
}

static void end(void *state)
{
    Dynamo *dynamo = state;
    FOR_EACH (entry, &dynamo->cache)
        entry_free(*entry);
    vec_free(&dynamo->cache);
    arena_free(&dynamo->history.arena);
    map_free(&dynamo->history.by_name);
    buffer_free(&dynamo->text);
    free(dynamo);
}

const ExecutorFunctions dynamo_executor = {begin, take_call, end};
