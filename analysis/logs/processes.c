/* The processes of a log together: the bound on memory, and how they differ. */
#include "analysis/logs/break_text.h"
#include "analysis/logs/frame_names.h"
#include "analysis/logs/process_faults.h"
#include "ir/file.h"

enum { PROCESS_BYTES = 20 << 20, RANKS_NAMED = 8 };

Process *processes_find(Processes *processes, int writer)
{
    vec_extend(&processes->all, writer + 1);
    Process *process = processes->all.items[writer];
    if (!process) {
        process = processes->all.items[writer] = NEW(Process, 1);
        *process = (Process){processes, processes->log->context, writer};
    }
    if (!processes->lowest ||
        writers_is_lower(&processes->log->writers, writer, processes->lowest->writer))
        processes->lowest = process;
    return process;
}

bool process_charge(Process *process, size_t bytes)
{
    Processes *processes = process->all;
    process->bytes += bytes;
    processes->bytes += bytes;
    size_t shares = process == processes->lowest ? 3 : 2;
    return process->bytes < PROCESS_BYTES && processes->bytes < shares * PROCESS_BYTES;
}

static bool is_reported(const Log *found, const GraphBreak *mention)
{
    FOR_EACH (other, &found->breaks) {
        if (other->count && other->origin == mention->origin)
            return true;
    }
    return false;
}

static void complete(Process *process)
{
    Log *found = &process->found;
    process_add_unreported(process);
    frames_name(process->context, found);
    found->recompiles = process->dropped;
    FOR_EACH (plan, &found->run.plans) {
        plan->is_recompile = strchr(plan->id, '/') && !path_ends_with(plan->id, "/0");
        found->recompiles += plan->is_recompile && !plan->refused;
        found->run.compiles += !plan->refused;
        for (int i = 0; i < plan->guard_count; i++) {
            FailedGuard *guard = &found->run.guards.items[plan->first_guard + i];
            guard->location =
                python_restore_path(process->context, guard->location, plan->location);
        }
    }
    FOR_EACH (limit, &found->limits) {
        const Plan *plan = process_find_plan(process, limit->id);
        if (plan && !limit->function) {
            limit->function = plan->function;
            limit->location = plan->location;
        }
    }
    process_complete_faults(process);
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
        const Plan *twin = process_find_plan(shown, plan->id);
        if (plan->guard_count &&
            (twin ? !fail_alike(&process->found.run, plan, &shown->found.run, twin)
                  : !shown->dropped))
            return plan;
    }
    return NULL;
}

/* Of two lists that are as long as each other: a place where only the first breaks, or NULL. */
static const char *first_other_break(const Log *found, const Log *shown)
{
    FOR_EACH (each, &found->breaks) {
        if (!is_reported(shown, each))
            return each->location;
    }
    return NULL;
}

/* Only a trace has every compilation, in order. Frames are numbered by each process as it meets
 * them, so they are compared by their functions. */
static void print_first_other_graph(const Run *run, const Run *shown, Buffer *how)
{
    for (int i = 0; i < MIN(run->plans.count, shown->plans.count); i++) {
        const Plan *plan = &run->plans.items[i], *twin = &shown->plans.items[i];
        if (plan->function != twin->function || plan->user_function != twin->user_function)
            buffer_printf(how, "; compilation %d is of %s%s, not %s%s", i + 1,
                          plan->is_resumed ? "the rest of " : "", plan->user_function,
                          twin->is_resumed ? "the rest of " : "", twin->user_function);
        else if (plan->operators != twin->operators)
            buffer_printf(how, "; its graph of %s has %d operators, not %d", plan->user_function,
                          plan->operators, twin->operators);
        else
            continue;
        return;
    }
    if (run->plans.count != shown->plans.count)
        buffer_printf(how, "; %d compilations, not %d", run->plans.count, shown->plans.count);
}

/* NULL if it does not. */
static const char *how_it_differs(Context *context, const Process *process, const Process *shown)
{
    const Log *found = &process->found;
    Buffer how = {0};
    if (found->recompiles != shown->found.recompiles) {
        buffer_puts(&how, "; ");
        buffer_count(&how, found->recompiles, "recompile");
        buffer_printf(&how, ", not %lld", (long long)shown->found.recompiles);
    }
    const Plan *plan = first_unlike(process, shown);
    if (plan)
        buffer_printf(&how, "; %s recompiled as %s because %s", plan->user_function, plan->id,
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
    } else if (first_other_break(found, &shown->found)) {
        buffer_printf(&how, "; a graph break at %s", first_other_break(found, &shown->found));
    }
    if (found->skips.count != shown->found.skips.count) {
        buffer_puts(&how, "; ");
        buffer_count(&how, found->skips.count, "skipped frame");
        buffer_printf(&how, ", not %d", shown->found.skips.count);
    }
    if (found->failures.count != shown->found.failures.count) {
        buffer_puts(&how, "; ");
        buffer_count(&how, found->failures.count, "failed compilation");
        buffer_printf(&how, ", not %d", shown->found.failures.count);
    } else if (found->failures.count &&
               vec_last(&found->failures).type != vec_last(&shown->found.failures).type) {
        buffer_puts(&how, "; another error");
    }
    if (!how.length && !process->dropped && !shown->dropped &&
        log_has_channel(process->all->log, "trace"))
        print_first_other_graph(&found->run, &shown->found.run, &how);
    const char *text = how.length ? context_string(context, how.data + 2) : NULL;
    buffer_free(&how);
    return text;
}

static bool is_empty(const Process *process)
{
    return !process->found.run.plans.count && !process->found.breaks.count && !process->dropped &&
           !process->found.skips.count && !process->found.failures.count;
}

static void hand_over(Process *process, Log *log, StringList *notes)
{
    Log *found = &process->found;
    log->recompiles = found->recompiles;
    log->run = found->run;
    log->run.observed = true;
    found->run = (Run){0};
    FOR_EACH (limit, &found->limits)
        vec_push(&log->limits, *limit);
    FOR_EACH (each, &found->breaks)
        vec_push(&log->breaks, *each);
    FOR_EACH (skip, &found->skips)
        vec_push(&log->skips, *skip);
    FOR_EACH (failure, &found->failures)
        vec_push(&log->failures, *failure);
    FOR_EACH (input, &found->inputs)
        vec_push(&log->inputs, *input);
    FOR_EACH (condition, &found->conditions)
        vec_push(&log->conditions, *condition);
    FOR_EACH (graph, &found->graphs)
        vec_push(&log->graphs, *graph);
    FOR_EACH (note, &found->notes)
        context_note(log->context, notes, "%s", *note);
    if (process->dropped)
        context_note(log->context, notes,
                     "the log has %lld recompiles; to bound memory, the last %lld are left out",
                     (long long)found->recompiles, (long long)process->dropped);
}

/* Names all that differ in that way, and marks them as told. */
static const char *name_alike(Context *context, StringList *ways, const StringList *names,
                              const char *way, int *count)
{
    Buffer list = {0};
    for (int i = 0; i < ways->count; i++) {
        if (ways->items[i] != way)
            continue;
        ways->items[i] = NULL;
        if (++*count <= RANKS_NAMED)
            buffer_printf(&list, "%s%s", list.length ? ", " : "", names->items[i]);
    }
    if (*count > RANKS_NAMED)
        buffer_printf(&list, " and %d more", *count - RANKS_NAMED);
    return context_take(context, &list);
}

static void list_alike(const StringList *ways, const IdList *writers, const char *way, Log *log)
{
    for (int i = 0; i < ways->count; i++) {
        if (ways->items[i] == way)
            vec_push(&log->members, writers->items[i]);
    }
}

/* The first of the writers is the one that is shown. Each way of differing from it gets a log. */
static void compare(Processes *processes, const IdList *writers)
{
    Log *log = processes->log;
    Context *context = log->context;
    const Process *shown = processes->all.items[writers->items[0]];
    const char *no_way = context_string(context, "");
    StringList ways = {0}, names = {0};
    writers_name(&log->writers, context, writers, &names);
    FOR_EACH (writer, writers) {
        const char *way = how_it_differs(context, processes->all.items[*writer], shown);
        vec_push(&ways, way && writer != writers->items ? way : no_way);
    }
    int alike = 0;
    list_alike(&ways, writers, no_way, log);
    log->process = name_alike(context, &ways, &names, no_way, &alike);
    if (alike == ways.count)
        context_note(context, &log->notes, "%s compiled alike, and are shown as one", log->process);
    for (int i = 1; i < ways.count; i++) {
        const char *way = ways.items[i];
        if (!way)
            continue;
        int count = 0;
        Log *other = log_add_other(log);
        list_alike(&ways, writers, way, other);
        other->process = name_alike(context, &ways, &names, way, &count);
        hand_over(processes->all.items[writers->items[i]], other, &log->notes);
        vec_push(&log->ranks,
                 context_printf(context, "%s %s from %s: %s", other->process,
                                count > 1 ? "differ" : "differs", names.items[0], way));
    }
    vec_free(&ways);
    vec_free(&names);
}

static void free_process(Process *process)
{
    log_free(&process->found);
    map_free(&process->plans);
    map_free(&process->frames);
    map_free(&process->breaks);
    map_free(&process->untraced);
    vec_free(&process->warned);
    buffer_free(&process->error);
    vec_free(&process->seen);
    map_free(&process->seen_places);
    free(process);
}

void processes_finish(Processes *processes)
{
    Log *log = processes->log;
    IdList writers = {0}; /* that compiled, the lowest first */
    FOR_EACH (place, &processes->all) {
        Process *process = *place;
        if (process) {
            break_add_warned(process);
            complete(process);
        }
        if (!process || is_empty(process))
            continue;
        vec_push(&writers, process->writer);
        if (writers_is_lower(&log->writers, process->writer, writers.items[0])) {
            vec_last(&writers) = writers.items[0];
            writers.items[0] = process->writer;
        }
    }
    if (writers.count > 1)
        compare(processes, &writers);
    else if (writers.count)
        log->process = writers_name_one(&log->writers, log->context, writers.items[0]);
    if (writers.count == 1)
        vec_push(&log->members, writers.items[0]);
    if (writers.count)
        hand_over(processes->all.items[writers.items[0]], log, &log->notes);
    FOR_EACH (process, &processes->all) {
        if (*process)
            free_process(*process);
    }
    vec_free(&processes->all);
    vec_free(&writers);
}
