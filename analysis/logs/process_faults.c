#include "analysis/logs/process_faults.h"

#include "analysis/logs/frame_names.h"

enum { SKIPS_KEPT = 2000, FAILURES_KEPT = 500 };

static MapEntry *break_entry(Process *process, const char *origin, const char *reason,
                             const char *site)
{
    const char *key[] = {origin, reason, site};
    return map_insert(&process->breaks, (const void *)key, sizeof key);
}

/* Dynamo meets a break again at each level of a nested call. Where it lies in Python's or PyTorch's
 * own code, it also goes on to compile that code, and meets others that the user cannot tell apart
 * from it. */
static int find_break(Process *process, const GraphBreak *found)
{
    const char *site = found->site.location;
    if (site && site != found->origin)
        return (int)break_entry(process, NULL, NULL, site)->number;
    int same = (int)break_entry(process, found->origin, found->reason, NULL)->number;
    int beside = (int)break_entry(process, found->origin, NULL, NULL)->number;
    bool has_mention = beside && (!found->count || !process->found.breaks.items[beside - 1].count);
    return same || !has_mention ? same : beside;
}

static void index_break(Process *process, const GraphBreak *found, int place)
{
    break_entry(process, found->origin, found->reason, NULL)->number = place;
    break_entry(process, found->origin, NULL, NULL)->number = place;
    if (found->site.location)
        break_entry(process, NULL, NULL, found->site.location)->number = place;
}

int process_add_break(Process *process, GraphBreak found, bool *is_new)
{
    Log *log = &process->found;
    *is_new = false;
    if (log->breaks.count == BREAKS_KEPT)
        return 0;
    int place = find_break(process, &found);
    if (!place) {
        vec_push(&log->breaks, (GraphBreak){0});
        place = log->breaks.count;
    }
    GraphBreak *known = &log->breaks.items[place - 1];
    *is_new = !known->reason || (!known->count && found.count);
    if (*is_new)
        *known = found;
    else if (known->count < INT32_MAX)
        known->count += found.count;
    known->last_id = found.id ? found.id : known->last_id;
    index_break(process, &found, place);
    process->break_id = found.id;
    process->latest_break = place;
    if (log->breaks.count == BREAKS_KEPT)
        context_note(process->context, &log->notes, "only the first %d graph breaks are kept",
                     BREAKS_KEPT);
    return place;
}

static bool may_be_same(const char *a, const char *b)
{
    return !a || !b || a == b;
}

/* A verbose log tells of one skip in several messages, each of which knows a part of it. */
static bool merge_skip(SkippedFrame *known, const SkippedFrame *skip)
{
    bool is_one_frame = (known->id && known->id == skip->id) ||
                        (known->function && known->function == skip->function) ||
                        (known->cause && known->cause == skip->cause);
    if (!is_one_frame || !may_be_same(known->id, skip->id) ||
        !may_be_same(known->function, skip->function) ||
        !may_be_same(known->definition, skip->definition) ||
        (known->cause && skip->cause && known->cause != skip->cause))
        return false;
    known->function = known->function ? known->function : skip->function;
    known->definition = known->definition ? known->definition : skip->definition;
    return true;
}

void process_add_skip(Process *process, SkippedFrame skip)
{
    Log *log = &process->found;
    Plan *plan = process_find_plan(process, skip.id);
    if (plan && !skip.function) {
        skip.function = plan->function;
        skip.definition = plan->location;
    }
    if (plan && skip.reason != SKIP_REST && !plan->refused)
        plan->outcome = OUTCOME_SKIPPED;
    if (log->skips.count == SKIPS_KEPT ||
        (log->skips.count && merge_skip(&vec_last(&log->skips), &skip)))
        return;
    const char *key[] = {skip.function, skip.definition, skip.words};
    if (skip.reason == SKIP_UNTRACED &&
        map_insert(&process->untraced, (const void *)key, sizeof key)->number++)
        return;
    vec_push(&log->skips, skip);
    if (log->skips.count == SKIPS_KEPT)
        context_note(process->context, &process->all->log->gaps,
                     "only the first %d skipped frames are kept", SKIPS_KEPT);
}

static bool is_repeat(const LoggedFailure *a, const LoggedFailure *b)
{
    return a->type == b->type && a->message == b->message && a->function == b->function &&
           a->definition == b->definition && a->id == b->id && a->fate == b->fate &&
           a->stack.own.location == b->stack.own.location && a->call.location == b->call.location;
}

static bool is_placeless(const LoggedFailure *failure)
{
    return !failure->id && !failure->function && !failure->call.location &&
           !failure->stack.innermost.location;
}

/* A program may print an error's message before or after its traceback. */
static bool is_echo(const LoggedFailure *echo, const LoggedFailure *failure)
{
    return is_placeless(echo) && echo->type == failure->type && echo->message == failure->message;
}

void process_add_failure(Process *process, LoggedFailure failure)
{
    Log *log = &process->found;
    const Plan *plan = process_find_plan(process, failure.id);
    if (plan && !failure.function) { /* now, as ids start again after a reset */
        failure.function = plan->function;
        failure.definition = plan->location;
    }
    process->compiling = NULL;
    if (failure.is_limit && !failure.id && log->limits.count)
        failure.id = vec_last(&log->limits).id;
    FOR_EACH (limit, &log->limits)
        limit->is_error |= failure.is_limit && limit->id == failure.id;
    if (failure.cause)
        log->breaks.items[failure.cause - 1].is_raised = true;
    process->has_raised |= failure.fate != FATE_SUPPRESSED;
    FOR_EACH (known, &log->failures) {
        if (is_repeat(known, &failure)) {
            known->count += known->count < INT32_MAX;
            return;
        }
        if (is_echo(&failure, known))
            return;
        if (is_echo(known, &failure)) {
            failure.count = known->count;
            *known = failure;
            return;
        }
    }
    failure.count = 1;
    if (log->failures.count < FAILURES_KEPT) {
        vec_push(&log->failures, failure);
        return;
    }
    vec_last(&log->failures) = failure; /* which may be the one that stops the program */
    context_note(process->context, &log->notes, "only %d failed compilations are kept",
                 FAILURES_KEPT);
}

void process_goes_on(Process *process)
{
    if (!process->has_raised)
        return;
    process->has_raised = false;
    FOR_EACH (failure, &process->found.failures) {
        if (failure->fate == FATE_UNSURE)
            failure->fate = FATE_SUPPRESSED;
        else if (failure->fate != FATE_SUPPRESSED)
            failure->fate = FATE_CAUGHT;
    }
}

/* Makes them the user's, from the compilation with that id if the log has named it. True if the
 * frame resumes its function. */
static bool name_frame(Process *process, const char *id, const char **function,
                       const char **definition)
{
    const Plan *plan = process_find_plan(process, id);
    if (plan && plan->location && may_be_same(plan->function, *function)) {
        *function = plan->user_function;
        *definition = plan->is_resumed ? plan->location : plan->user_location;
        return plan->is_resumed;
    }
    const SeenFrame *seen = id && !*function ? process_see_id(process, slice_of(id)) : NULL;
    if (seen && seen->function) {
        *function = seen->function;
        *definition = seen->location;
    }
    int line = 0;
    *function = *function ? frame_user_function(process->context, *function, &line) : NULL;
    return line != 0;
}

/* When a frame is skipped, Dynamo compiles those that it calls, and they meet the same break. So
 * the last to meet it is the innermost. */
static void complete_skip(Process *process, SkippedFrame *skip)
{
    const GraphBreak *cause = skip->cause ? &process->found.breaks.items[skip->cause - 1] : NULL;
    if (cause && !skip->function && !process_find_plan(process, skip->id) &&
        cause->last_id == skip->id) {
        skip->function = cause->site.function;
        skip->location = cause->site.location;
        skip->is_inferred = true;
    }
    skip->is_resumed = name_frame(process, skip->id, &skip->function, &skip->definition);
    if (cause && !skip->location && cause->site.function &&
        frame_user_function(process->context, cause->site.function, &(int){0}) == skip->function)
        skip->location = cause->site.location;
}

static void complete_failure(Process *process, LoggedFailure *failure)
{
    Plan *plan = process_find_plan(process, failure->id);
    name_frame(process, failure->id, &failure->function, &failure->definition);
    if (plan && !failure->call.location)
        failure->call = (StackFrame){plan->call_site, NULL, plan->call_code};
    if (plan && failure->fate == FATE_SUPPRESSED && failure->cause)
        plan->outcome = OUTCOME_SKIPPED;
}

/* A trace from before 2.6 has no record of a break, but has the frame that resumes after it. */
static void infer_breaks(Process *process)
{
    if (process->found.breaks.count || !log_has_channel(process->all->log, "trace"))
        return;
    const char *reason = context_string(process->context, "the log gives no reason");
    FOR_EACH (plan, &process->found.run.plans) {
        if (plan->is_resumed && plan->location)
            process_add_break(process,
                              (GraphBreak){plan->id, plan->function, plan->location,
                                           .reason = reason, .origin = plan->location,
                                           .inside = plan->function},
                              &(bool){0});
    }
}

void process_complete_faults(Process *process)
{
    Log *found = &process->found;
    if (process->compiling)
        process_add_failure(process, (LoggedFailure){process->compiling, .fate = FATE_UNFINISHED});
    infer_breaks(process);
    FOR_EACH (each, &found->breaks) {
        const Plan *plan = process_find_plan(process, each->id);
        each->function = plan ? plan->function : each->function;
        each->count = MAX(each->count, 1);
    }
    FOR_EACH (skip, &found->skips)
        complete_skip(process, skip);
    FOR_EACH (failure, &found->failures)
        complete_failure(process, failure);
}
