/* The processes of a log together: who is who, the bound on memory, and how they differ. */
#include "analysis/logs/process.h"

enum { PROCESS_LIMIT = 4096, PROCESS_BYTES = 20 << 20, RANKS_NAMED = 8 };

/* Among equals the first stays, and a process without a rank comes after any that has one. */
static bool is_lower(const Process *process, const Process *other)
{
    return !other || (unsigned)process->rank < (unsigned)other->rank;
}

static int place_of(const Processes *processes, int rank, int id)
{
    const MapEntry *entry = map_find(&processes->places, (int[]){rank, id}, sizeof(int[2]));
    return entry ? (int)entry->number - 1 : -1;
}

int processes_find(Processes *processes, int rank, int id, bool create)
{
    int place = place_of(processes, rank, id);
    if (place >= 0 || !create)
        return place;
    /* A process has no rank until it joins its group. */
    place = id ? place_of(processes, -1, id) : -1;
    if (place < 0 || processes->all.items[place]->rank >= 0) {
        if (processes->all.count == PROCESS_LIMIT) {
            context_note(processes->log->context, &processes->log->notes,
                         "only the first %d processes are read", PROCESS_LIMIT);
            return -1;
        }
        place = processes->all.count;
        vec_push(&processes->all, NEW(Process, 1));
    }
    Process *process = processes->all.items[place];
    process->rank = rank;
    process->id = id;
    map_insert(&processes->places, (int[]){rank, id}, sizeof(int[2]))->number = place + 1;
    if (is_lower(process, processes->lowest))
        processes->lowest = process;
    return place;
}

bool processes_charge(Processes *processes, Process *process, size_t bytes)
{
    process->bytes += bytes;
    processes->bytes += bytes;
    size_t shares = process == processes->lowest ? 3 : 2;
    return process->bytes < PROCESS_BYTES && processes->bytes < shares * PROCESS_BYTES;
}

/* A trace does not name the function of a compilation that it refused. */
static void name_plans(Process *process)
{
    Log *found = &process->found;
    Map frames = {0};
    for (int pass = 0; pass < 2; pass++) {
        FOR_EACH (plan, &found->run.plans) {
            const char *slash = strrchr(plan->id, '/');
            MapEntry *frame = map_insert(&frames, plan->id, slash ? (size_t)(slash - plan->id) : 0);
            const Plan *named = frame->pointer;
            if (plan->function) {
                frame->pointer = plan;
            } else if (named || pass == 1) {
                plan->function = named ? named->function : "<unknown>";
                plan->location = named ? named->location : NULL;
            }
        }
    }
    map_free(&frames);
}

static const Plan *plan_with_id(const Process *process, const char *id)
{
    const MapEntry *entry = id ? map_find(&process->plans, id, strlen(id)) : NULL;
    return entry ? &process->found.run.plans.items[entry->number - 1] : NULL;
}

static bool is_reported(const Log *found, const GraphBreak *mention)
{
    FOR_EACH (other, &found->breaks) {
        if (other->count && other->origin == mention->origin)
            return true;
    }
    return false;
}

static void complete(Context *context, Process *process)
{
    Log *found = &process->found;
    name_plans(process);
    FOR_EACH (plan, &found->run.plans) {
        found->run.compiles += !plan->refused;
        for (int i = 0; i < plan->guard_count; i++) {
            FailedGuard *guard = &found->run.guards.items[plan->first_guard + i];
            guard->location = python_restore_path(context, guard->location, plan->location);
        }
    }
    FOR_EACH (limit, &found->limits) {
        const Plan *plan = plan_with_id(process, limit->id);
        if (plan && !limit->function) {
            limit->function = plan->function;
            limit->location = plan->location;
        }
    }
    int kept = 0;
    FOR_EACH (each, &found->breaks) {
        const Plan *plan = plan_with_id(process, each->id);
        each->function = plan ? plan->function : each->function;
        if (each->count || !is_reported(found, each)) {
            each->count = MAX(each->count, 1);
            found->breaks.items[kept++] = *each;
        }
    }
    found->breaks.count = kept;
}

static bool fail_alike(const Run *run, const Plan *plan, const Run *other_run, const Plan *other)
{
    if (plan->function != other->function || plan->guard_count != other->guard_count)
        return false;
    for (int i = 0; i < plan->guard_count; i++) {
        const FailedGuard *a = &run->guards.items[plan->first_guard + i];
        const FailedGuard *b = &other_run->guards.items[other->first_guard + i];
        if (a->kind != b->kind || a->input != b->input || a->dimension != b->dimension)
            return false;
    }
    return true;
}

/* The first recompile of `process` that `shown` lacks, or had for another cause. Values differ
 * from rank to rank as a matter of course, so they do not count. */
static const Plan *first_unlike(const Process *process, const Process *shown)
{
    FOR_EACH (plan, &process->found.run.plans) {
        const Plan *twin = plan_with_id(shown, plan->id);
        if (plan->guard_count &&
            (twin ? !fail_alike(&process->found.run, plan, &shown->found.run, twin)
                  : !shown->dropped))
            return plan;
    }
    return NULL;
}

/* NULL if it does not. */
static const char *how_it_differs(Context *context, const Process *process, const Process *shown)
{
    const Log *found = &process->found;
    Buffer how = {0};
    if (process->recompiles != shown->recompiles) {
        buffer_puts(&how, "; ");
        buffer_count(&how, process->recompiles, "recompile");
        buffer_printf(&how, ", not %lld", (long long)shown->recompiles);
    }
    const Plan *plan = first_unlike(process, shown);
    if (plan)
        buffer_printf(&how, "; %s recompiled as %s because %s", plan->function, plan->id,
                      found->run.guards.items[plan->first_guard].message);
    if (found->limits.count != shown->found.limits.count) {
        buffer_puts(&how, "; ");
        buffer_count(&how, found->limits.count, "limit");
        buffer_printf(&how, " hit, not %d", shown->found.limits.count);
    }
    if (found->breaks.count != shown->found.breaks.count) {
        buffer_puts(&how, "; ");
        buffer_count(&how, found->breaks.count, "graph break");
        buffer_printf(&how, ", not %d", shown->found.breaks.count);
    }
    const char *text = how.length ? context_string(context, how.data + 2) : NULL;
    buffer_free(&how);
    return text;
}

static void print_name(const Process *process, Buffer *out)
{
    if (process->rank >= 0)
        buffer_printf(out, "rank %d", process->rank);
    else
        buffer_printf(out, process->id ? "process %d" : "the lines with no prefix", process->id);
}

static bool is_empty(const Process *process)
{
    return !process->found.run.plans.count && !process->found.breaks.count && !process->dropped;
}

/* One sentence for all the processes that differ in the same way. */
static void compare(Processes *processes, const Process *shown)
{
    Log *log = processes->log;
    StringList ways = {0};
    FOR_EACH (process, &processes->all)
        vec_push(&ways, is_empty(*process) ? NULL : how_it_differs(log->context, *process, shown));
    for (int i = 0; i < ways.count; i++) {
        const char *way = ways.items[i];
        Buffer sentence = {0};
        int count = 0;
        for (int k = i; way && k < ways.count; k++) {
            if (ways.items[k] != way)
                continue;
            ways.items[k] = NULL;
            if (count++ < RANKS_NAMED) {
                buffer_puts(&sentence, count > 1 ? ", " : "");
                print_name(processes->all.items[k], &sentence);
            }
        }
        if (!count)
            continue;
        if (count > RANKS_NAMED)
            buffer_printf(&sentence, " and %d more", count - RANKS_NAMED);
        buffer_puts(&sentence, count > 1 ? " differ from " : " differs from ");
        print_name(shown, &sentence);
        buffer_printf(&sentence, ": %s", way);
        vec_push(&log->ranks, context_take(log->context, &sentence));
    }
    vec_free(&ways);
}

static void hand_over(Process *process, Log *log)
{
    Log *found = &process->found;
    log->run = found->run;
    log->run.observed = true;
    found->run = (Run){0};
    FOR_EACH (limit, &found->limits)
        vec_push(&log->limits, *limit);
    FOR_EACH (each, &found->breaks)
        vec_push(&log->breaks, *each);
    FOR_EACH (input, &found->inputs)
        vec_push(&log->inputs, *input);
    FOR_EACH (condition, &found->conditions)
        vec_push(&log->conditions, *condition);
    FOR_EACH (graph, &found->graphs)
        vec_push(&log->graphs, *graph);
    FOR_EACH (note, &found->notes)
        vec_push(&log->notes, *note);
    if (process->dropped)
        context_note(log->context, &log->notes,
                     "the log has %lld recompiles; to bound memory, the last %lld are left out",
                     (long long)process->recompiles, (long long)process->dropped);
}

void processes_finish(Processes *processes)
{
    Process *shown = NULL;
    FOR_EACH (process, &processes->all) {
        complete(processes->log->context, *process);
        if (!is_empty(*process) && is_lower(*process, shown))
            shown = *process;
    }
    if (shown) {
        compare(processes, shown);
        hand_over(shown, processes->log);
    }
    FOR_EACH (process, &processes->all) {
        log_free(&(*process)->found);
        map_free(&(*process)->plans);
        map_free(&(*process)->frames);
        map_free(&(*process)->breaks);
        free(*process);
    }
    vec_free(&processes->all);
    map_free(&processes->places);
}
