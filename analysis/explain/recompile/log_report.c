#include "analysis/explain/recompile/log_report.h"

enum { CAUSE_LIMIT = 64 };

/* What a frame has been through, by which stale failures are known. */
typedef struct {
    Map compiled_for; /* a property with a value that some entry expects */
    Map blamed;       /* a size or stride, and the plan at which it was last to blame */
    Map freed;        /* the plans that are known to be dead */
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

/* A flag's check does not say what it found, but there is one other value. */
static const char *value_found(const FailedGuard *guard)
{
    if (guard->actual || guard->kind != GUARD_VALUE || !guard->expected)
        return guard->actual;
    return strcmp(guard->expected, "True") == 0    ? "False"
           : strcmp(guard->expected, "False") == 0 ? "True"
                                                   : NULL;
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
    const char *found = value_found(guard);
    if (found && history_entry(&history->compiled_for, plan, guard, found)->number)
        return 0;
    /* An entry whose object was freed says so ever after. */
    if (guard->pattern == PATTERN_FREED && guard->plan >= 0 &&
        map_insert(&history->freed, &guard->plan, sizeof guard->plan)->number++)
        return 0;
    if (is_shape && guard->plan >= 0 &&
        history_entry(&history->blamed, plan, guard, "")->number > guard->plan)
        return 0;
    /* A dict's keys are checked once its length has passed. */
    return depths[guard->kind] + (guard->pattern == PATTERN_KEYS && guard->kind != GUARD_LENGTH);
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

static bool is_same_frame(const Plan *a, const Plan *b)
{
    const char *slash = strrchr(a->id, '/');
    return a->function == b->function &&
           (!slash || strncmp(a->id, b->id, (size_t)(slash - a->id) + 1) == 0);
}

/* A resumed frame sees the same change under the names of its own locals. What it finds on the
 * stack has the same name in every frame, whatever it is. */
static bool belongs_to(const LogCause *cause, const Plan *plan, const FailedGuard *guard)
{
    const FailedGuard *first = cause->changes.items[0].guard;
    if (cause->story != story_of(guard))
        return false;
    if (cause->story == RECOMPILE_STATE && guard_modes(guard))
        return guard_modes(guard) == guard_modes(first);
    if (cause->story == RECOMPILE_FLAG || cause->story == RECOMPILE_TRAINING)
        return true;
    if (same_text(first->input, guard->input) &&
        (!source_is_on_stack(guard->input) || is_same_frame(cause->changes.items[0].plan, plan)))
        return true;
    for (int i = 0; plan->is_resumed && i < MIN(cause->changes.count, CAUSE_LIMIT); i++) {
        const FailedGuard *known = cause->changes.items[i].guard;
        if (known->kind == guard->kind && same_text(known->expected, guard->expected) &&
            same_text(known->actual, guard->actual))
            return true;
    }
    return false;
}

static void add_to_cause(LogFunction *function, const Plan *plan, const FailedGuard *guard)
{
    LogCause *found = NULL;
    FOR_EACH (cause, &function->causes)
        found = !found && belongs_to(cause, plan, guard) ? cause : found;
    if (!found && function->causes.count == CAUSE_LIMIT)
        return;
    if (!found) {
        vec_push(&function->causes, (LogCause){story_of(guard)});
        found = &vec_last(&function->causes);
    }
    vec_push(&found->changes, (GuardChange){plan, guard});
    found->resumed += plan->is_resumed;
    found->cost.seconds += plan->seconds;
    found->cost.compiles += !plan->refused;
}

static MapEntry *frame_entry(Context *context, Map *map, const Plan *plan)
{
    const char *slash = strrchr(plan->id, '/');
    const char *key = context_printf(context, "%.*s %s", slash ? (int)(slash - plan->id) : 0,
                                     plan->id, plan->function ? plan->function : "");
    return map_insert(map, key, strlen(key));
}

/* Of the frame in which the cause recurs most, since each frame has its own limit. */
static void count_repeats(const Log *log, const LogFunction *function, LogCause *cause)
{
    Map frames = {0};
    FOR_EACH (change, &cause->changes) {
        int repeats = (int)++frame_entry(log->context, &frames, change->plan)->number;
        cause->latest = repeats >= cause->repeats ? change->plan : cause->latest;
        cause->repeats = MAX(cause->repeats, repeats);
    }
    map_free(&frames);
    FOR_EACH (index, &function->plans) {
        const Plan *plan = &log->run.plans.items[*index];
        if (plan > cause->latest && is_same_frame(plan, cause->latest))
            cause->latest = plan;
    }
}

/* The limit is put down to what used it up, which need not be what met it. */
static void weigh_causes(const Log *log, LogFunction *function)
{
    LogCause *worst = NULL;
    FOR_EACH (cause, &function->causes) {
        count_repeats(log, function, cause);
        if (cause->latest->refused && (!worst || cause->repeats >= worst->repeats))
            worst = cause;
    }
    if (worst)
        worst->cost.uncompiled = 1;
}

/* forward, of Decoder.forward */
static const char *method_of(const Plan *plan)
{
    if (!plan->user_function)
        return plan->function ? plan->function : "a function";
    const char *dot = strrchr(plan->user_function, '.');
    return dot ? dot + 1 : plan->user_function;
}

/* Functions of one name are told apart by where they start. Text may show a resumed frame and not
 * the frame before it, and then only the file is known. */
static int place_function(Context *context, LogFunctions *functions, Map *known, const Plan *plan)
{
    const char *name = method_of(plan);
    const char *start = plan->user_function ? plan->user_location : plan->location;
    const char *location = start ? start : "", *colon = strrchr(location, ':');
    const char *in_file =
        context_printf(context, "%s %.*s", name, colon ? (int)(colon - location) : 0, location);
    bool lacks_start = plan->is_resumed && start == plan->location;
    const char *key = lacks_start ? in_file : context_printf(context, "%s %s", name, location);
    int64_t place = map_insert(known, key, strlen(key))->number;
    const MapEntry *by_file = map_find(known, in_file, strlen(in_file));
    if (!place && by_file && by_file->number && functions->items &&
        functions->items[by_file->number - 1].lacks_start)
        place = by_file->number;
    if (!place || !functions->items) {
        vec_push(functions, (LogFunction){plan->user_function ? plan->user_function : name, start,
                                          .lacks_start = lacks_start});
        place = functions->count;
    }
    map_insert(known, key, strlen(key))->number = place;
    map_insert(known, in_file, strlen(in_file))->number = place;
    LogFunction *function = &functions->items[place - 1];
    if (function->lacks_start && !lacks_start) {
        function->location = start;
        function->lacks_start = false;
    }
    return (int)place;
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
    function->caller = function->caller ? function->caller : plan->caller;
    if (plan->owner && plan->user_function != function->name) /* classes that share a method */
        function->name = context_string(log->context, method_of(plan));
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
    map_free(&history.freed);
}

LogFunctions log_functions(const Log *log)
{
    LogFunctions functions = {0};
    Map known = {0}, frames = {0};
    FOR_EACH (plan, &log->run.plans) {
        MapEntry *frame = frame_entry(log->context, &frames, plan);
        if (!frame->number || !functions.items)
            frame->number = place_function(log->context, &functions, &known, plan);
        LogFunction *function = &functions.items[frame->number - 1];
        add_plan(log, function, plan);
        if (plan->guard_count)
            add_to_cause(function, plan, run_plan_cause(&log->run, plan));
        for (int i = 0; i < plan->guard_count; i++) {
            const FailedGuard *guard = &log->run.guards.items[plan->first_guard + i];
            if (!function->optional && guard->raw && guard->input && strstr(guard->raw, " is None"))
                function->optional = guard->decisive ? NULL : guard;
        }
    }
    FOR_EACH (function, &functions)
        weigh_causes(log, function);
    map_free(&known);
    map_free(&frames);
    vec_sort(&functions, compare_functions);
    return functions;
}

void log_functions_free(LogFunctions *functions)
{
    FOR_EACH (function, functions) {
        FOR_EACH (cause, &function->causes)
            vec_free(&cause->changes);
        vec_free(&function->causes);
        vec_free(&function->plans);
    }
    vec_free(functions);
}
