#include "analysis/explain/recompile/log_report.h"

enum { CAUSE_LIMIT = 64 };

const char *python_source_tidy(Context *context, const char *source)
{
    static const char *const tables[] = {"._modules['", "._parameters['", "._buffers['"};
    Buffer text = {0};
    for (const char *at = source ? source : "a value"; *at;) {
        const char *key = NULL;
        for (int i = 0; i < COUNT_OF(tables); i++)
            key = starts_with(at, tables[i]) ? at + strlen(tables[i]) : key;
        const char *end = key ? strstr(key, "']") : NULL;
        if (end)
            buffer_printf(&text, is_digit(*key) ? "[%.*s]" : ".%.*s", (int)(end - key), key);
        else
            buffer_putc(&text, *at);
        at = end ? end + 2 : at + 1;
    }
    return context_take(context, &text);
}

/* What a frame has been through, by which stale failures are known. */
typedef struct {
    Map compiled_for; /* a property with a value that some entry expects */
    Map blamed;       /* a size or stride, and the plan at which it was last to blame */
} History;

static MapEntry *history_entry(Map *map, const Plan *plan, const FailedGuard *guard,
                               const char *value)
{
    Buffer key = {0};
    buffer_printf(&key, "%.*s %d %d %s %s", (int)strcspn(plan->id, "/"), plan->id, guard->kind,
                  guard->dimension, guard->input ? guard->input : "", value);
    MapEntry *entry = map_insert(map, key.data, key.length);
    buffer_free(&key);
    return entry;
}

/* A check of a number's value fails on another type too, and does not say so. */
static bool type_has_changed(const FailedGuard *guards, int count, const FailedGuard *guard)
{
    for (const FailedGuard *other = guards; other < guards + count; other++) {
        if (other->kind == GUARD_TYPE && other->input == guard->input && other->plan > guard->plan)
            return true;
    }
    return false;
}

/* One guard names all the global states that differ. */
static int extra_states(const FailedGuard *guard)
{
    int count = 0;
    for (const char *at = guard->input; guard->kind == GUARD_GLOBAL_STATE && at && *at; at++)
        count += *at == ' ';
    return count;
}

/* Guards are checked in an order, so the entry that fails latest has passed the most. One that
 * fails on a value which another entry has, or on a size that has since become a symbol, is stale.
 */
static int nearness(History *history, const Plan *plan, const FailedGuard *guard)
{
    static const int depths[] = {
        [GUARD_GLOBAL_STATE] = 1,   [GUARD_OTHER] = 2, [GUARD_TYPE] = 3,   [GUARD_IDENTITY] = 3,
        [GUARD_LENGTH] = 4,         [GUARD_VALUE] = 4, [GUARD_DEVICE] = 5, [GUARD_DTYPE] = 5,
        [GUARD_REQUIRES_GRAD] = 6,  [GUARD_RANK] = 7,  [GUARD_SIZE] = 8,   [GUARD_STRIDE] = 9,
        [GUARD_SHAPE_RELATION] = 10};
    bool is_shape = guard->kind == GUARD_SIZE || guard->kind == GUARD_STRIDE;
    if (guard->actual && history_entry(&history->compiled_for, plan, guard, guard->actual)->number)
        return 0;
    if (is_shape && guard->plan >= 0 &&
        history_entry(&history->blamed, plan, guard, "")->number > guard->plan)
        return 0;
    /* A dict's keys are checked once its length has passed. */
    return story_of(guard) == RECOMPILE_KEYS ? depths[GUARD_LENGTH] + (guard->kind != GUARD_LENGTH)
                                             : depths[guard->kind];
}

static void mark_nearest(History *history, Run *run, const Plan *plan)
{
    FailedGuard *guards = run->guards.items + plan->first_guard, *nearest = guards;
    for (FailedGuard *guard = guards; guard < guards + plan->guard_count; guard++) {
        if (guard->decisive)
            return;
        if (guard->expected)
            history_entry(&history->compiled_for, plan, guard, guard->expected)->number = 1;
    }
    int best = -1;
    for (FailedGuard *guard = guards; guard < guards + plan->guard_count; guard++) {
        int near = nearness(history, plan, guard);
        if (story_is_about_number(story_of(guard)) &&
            type_has_changed(guards, MIN(plan->guard_count, CAUSE_LIMIT), guard))
            near = 0;
        if (near > best || (near == best && extra_states(guard) < extra_states(nearest)))
            nearest = guard;
        best = MAX(best, near);
    }
    nearest->decisive = true;
    history_entry(&history->blamed, plan, nearest, "")->number = plan - run->plans.items;
}

static bool same_text(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

/* A resumed frame sees the same change under the names of its own locals. */
static bool belongs_to(const LogCause *cause, const FailedGuard *guard, bool is_resumed)
{
    const FailedGuard *first = cause->guards.items[0];
    if (cause->story != story_of(guard))
        return false;
    if (cause->story == RECOMPILE_STATE && guard_modes(guard))
        return guard_modes(guard) == guard_modes(first);
    if (cause->story == RECOMPILE_FLAG || cause->story == RECOMPILE_TRAINING ||
        same_text(first->input, guard->input))
        return true;
    for (int i = 0; is_resumed && i < MIN(cause->guards.count, CAUSE_LIMIT); i++) {
        const FailedGuard *known = cause->guards.items[i];
        if (known->kind == guard->kind && same_text(known->expected, guard->expected) &&
            same_text(known->actual, guard->actual))
            return true;
    }
    return false;
}

static void add_to_cause(LogFunction *function, const Plan *plan, const FailedGuard *guard,
                         bool is_resumed)
{
    LogCause *found = NULL;
    FOR_EACH (cause, &function->causes)
        found = !found && belongs_to(cause, guard, is_resumed) ? cause : found;
    if (!found && function->causes.count == CAUSE_LIMIT)
        return;
    if (!found) {
        vec_push(&function->causes, (LogCause){story_of(guard)});
        found = &vec_last(&function->causes);
    }
    vec_push(&found->guards, guard);
    found->resumed += is_resumed;
    found->cost.uncompiled |= plan->refused;
    found->cost.seconds += plan->seconds;
    found->cost.compiles += !plan->refused;
}

/* Functions of one name are told apart by their file, and a frame of their own by its line. */
static LogFunction *function_of(Context *context, LogFunctions *functions, Map *known,
                                const Plan *plan, bool *is_resumed)
{
    int line = 0;
    const char *name =
        frame_user_function(context, plan->function ? plan->function : "a function", &line);
    const char *location = plan->location ? plan->location : "", *colon = strrchr(location, ':');
    const char *in_file =
        context_printf(context, "%s %.*s", name, colon ? (int)(colon - location) : 0, location);
    const char *exact = context_printf(context, "%s %s", name, location);
    *is_resumed = line != 0;
    const char *key = *is_resumed ? in_file : exact;
    int64_t place = map_insert(known, key, strlen(key))->number;
    const MapEntry *by_file = map_find(known, in_file, strlen(in_file));
    if (!place && by_file && by_file->number && functions->items &&
        !functions->items[by_file->number - 1].location)
        place = by_file->number;
    if (!place || !functions->items) {
        vec_push(functions, (LogFunction){name});
        place = functions->count;
    }
    map_insert(known, key, strlen(key))->number = place;
    map_insert(known, in_file, strlen(in_file))->number = place;
    LogFunction *function = &functions->items[place - 1];
    function->location = *is_resumed ? function->location : plan->location;
    function->caller = function->caller ? function->caller : plan->caller;
    return function;
}

static int compare_functions(const void *left, const void *right)
{
    const LogFunction *a = left, *b = right;
    int by_cost = cost_compare(a->cost, b->cost);
    return by_cost ? by_cost : a->plans.items[0] - b->plans.items[0];
}

static void add_plan(const Log *log, LogFunction *function, const Plan *plan)
{
    vec_push(&function->plans, (int32_t)(plan - log->run.plans.items));
    function->compiles += !plan->refused;
    function->cost.compiles += plan->is_recompile && !plan->refused;
    function->cost.seconds += plan->is_recompile ? plan->seconds : 0;
    for (int i = 0; plan->refused && !function->limit && i < log->limits.count; i++)
        function->limit =
            same_text(log->limits.items[i].function, plan->function) ? &log->limits.items[i] : NULL;
    function->cost.uncompiled = function->limit != NULL;
}

void log_mark_decisive_guards(Log *log)
{
    History history = {0};
    FOR_EACH (plan, &log->run.plans) {
        if (plan->guard_count)
            mark_nearest(&history, &log->run, plan);
    }
    map_free(&history.compiled_for);
    map_free(&history.blamed);
}

LogFunctions log_functions(const Log *log)
{
    LogFunctions functions = {0};
    Map known = {0};
    FOR_EACH (plan, &log->run.plans) {
        bool is_resumed = false;
        LogFunction *function = function_of(log->context, &functions, &known, plan, &is_resumed);
        add_plan(log, function, plan);
        if (plan->guard_count)
            add_to_cause(function, plan, run_plan_cause(&log->run, plan), is_resumed);
        for (int i = 0; i < plan->guard_count; i++) {
            const FailedGuard *guard = &log->run.guards.items[plan->first_guard + i];
            if (!function->optional && guard->raw && guard->input && strstr(guard->raw, " is None"))
                function->optional = guard->decisive ? NULL : guard;
        }
    }
    map_free(&known);
    vec_sort(&functions, compare_functions);
    return functions;
}

void log_functions_free(LogFunctions *functions)
{
    FOR_EACH (function, functions) {
        FOR_EACH (cause, &function->causes)
            vec_free(&cause->guards);
        vec_free(&function->causes);
        vec_free(&function->plans);
    }
    vec_free(functions);
}
