#include "analysis/logs/process.h"

#include "analysis/logs/guard_reason.h"

/* A limit that was hit is kept even when recompiles no longer are. */
enum { LIMITS_KEPT = 256, FRAMES_SEEN = 1 << 16 };

Slice reason_take_id(Slice *reason)
{
    Slice rest = *reason;
    text_take(&rest, "!");
    int parts = 0;
    while (text_take_number(&rest) >= 0 && ++parts && text_take(&rest, "/")) {
    }
    Slice id = slice_between(reason->start, rest.start);
    if (parts < 2 || !text_take(&rest, ":"))
        return (Slice){0};
    *reason = rest;
    return id;
}

static Plan *add_plan(Process *process, const char *id)
{
    Run *run = &process->found.run;
    process_charge(process, sizeof(Plan) + 128);
    vec_push(&run->plans, (Plan){.parent = -1, .trigger = -1, .compiled_at = -1, .id = id});
    map_insert(&process->plans, id, strlen(id))->number = run->plans.count;
    Slice text = slice_of(id);
    int frame = text_take_number(&text);
    process->frame_count = MAX(process->frame_count, frame + 1);
    return &vec_last(&run->plans);
}

static Plan *plan_in(const Process *process, const Map *map, const char *key)
{
    const MapEntry *entry = map_find(map, key, strlen(key));
    return entry ? &process->found.run.plans.items[entry->number - 1] : NULL;
}

Plan *process_find_plan(const Process *process, const char *id)
{
    return id ? plan_in(process, &process->plans, id) : NULL;
}

Plan *process_plan(Process *process, const char *id)
{
    Plan *plan = process_find_plan(process, id);
    return plan ? plan : add_plan(process, id);
}

static int place_of(const Process *process, const Plan *plan)
{
    return (int)(plan - process->found.run.plans.items);
}

static const char *frame_key(Context *context, const Recompile *recompile)
{
    return context_printf(context, "%s %s", recompile->function ? recompile->function : "",
                          recompile->location ? recompile->location : "");
}

/* Splits 3/1 into "3/" and 1. */
static int split_id(Slice id, Slice *frame)
{
    *frame = id;
    while (frame->length && is_digit(frame->start[frame->length - 1]))
        frame->length--;
    Slice number = slice_between(slice_end(*frame), slice_end(id));
    return text_take_number(&number);
}

SeenFrame *process_see_id(Process *process, Slice id)
{
    Slice stem;
    int number = split_id(id, &stem);
    if (number < 0 || !stem.length || slice_end(stem)[-1] != '/')
        return NULL;
    const MapEntry *known = map_find(&process->seen_places, stem.start, stem.length);
    if (!known && process->seen.count == FRAMES_SEEN)
        return NULL;
    if (!known) {
        process_charge(process, sizeof(SeenFrame) + 128);
        vec_push(&process->seen, (SeenFrame){text_keep(process->context, stem)});
        map_insert(&process->seen_places, stem.start, stem.length)->number = process->seen.count;
    }
    SeenFrame *frame = &process->seen.items[known ? known->number - 1 : process->seen.count - 1];
    frame->highest = MAX(frame->highest, number);
    return frame;
}

static void add_unreported(Process *process, const SeenFrame *frame)
{
    Context *context = process->context;
    const Plan *last =
        process_find_plan(process, context_printf(context, "%s%d", frame->stem, frame->highest));
    /* A limit's warning says by itself how often the frame had compiled. */
    if (!frame->highest || (last && last->refused))
        return;
    for (int number = 0; number <= frame->highest; number++) {
        if (!process_charge(process, 0)) {
            process->dropped += frame->highest + 1 - MAX(number, 1);
            return;
        }
        Plan *plan = process_plan(process, context_printf(context, "%s%d", frame->stem, number));
        if (!plan->function) {
            plan->function = frame->function;
            plan->location = frame->location;
        }
    }
}

void process_add_unreported(Process *process)
{
    if (process->dropped)
        return;
    FOR_EACH (frame, &process->seen)
        add_unreported(process, frame);
}

/* The id after all that the entries name, or else after the function's latest. */
static const char *count_id(Process *process, const Recompile *recompile, int at_least)
{
    Context *context = process->context;
    Slice frame = {0};
    int number = MAX(at_least, recompile->reasons.count);
    FOR_EACH (entry, &recompile->reasons) {
        Slice reason = *entry, id = reason_take_id(&reason);
        int named = id.start ? split_id(id, &frame) : 0;
        number = MAX(number, named + 1);
    }
    const Plan *latest = plan_in(process, &process->frames, frame_key(context, recompile));
    if (latest && !frame.start) {
        int before = split_id(slice_of(latest->id), &frame);
        number = MAX(number, before + 1);
    }
    if (frame.start)
        return context_printf(context, "%.*s%d", SLICE_ARGUMENTS(frame), number);
    context_note(context, &process->found.notes,
                 "the log has no compile ids, so frames are numbered as they first recompile");
    return context_printf(context, "%d/%d", process->frame_count, MAX(number, 1));
}

/* The place of a compilation that the recompile mentions. Ids start again after a reset. */
static int mention(Process *process, const Recompile *recompile, const char *id)
{
    Plan *plan = process_plan(process, id);
    if (plan->function && recompile->function && plan->function != recompile->function)
        plan = add_plan(process, id);
    if (!plan->function) {
        plan->function = recompile->function;
        plan->location = recompile->location;
    }
    return place_of(process, plan);
}

static void add_guards(Process *process, const Recompile *recompile, const char *id)
{
    Context *context = process->context;
    Run *run = &process->found.run;
    int first = run->guards.count;
    vec_extend(&run->guards, first + recompile->reasons.count);
    /* Backwards, since the newest entry is listed first and plans go in the order they were made.
     */
    for (int i = recompile->reasons.count - 1; i >= 0; i--) {
        Slice reason = recompile->reasons.items[i], frame;
        const char *entry = text_keep(context, reason_take_id(&reason));
        if (!entry && recompile->reasons.count == 1 && split_id(slice_of(id), &frame) == 1)
            entry = context_printf(context, "%.*s0", SLICE_ARGUMENTS(frame));
        const char *epoch = strchr(id, ':'); /* which PyTorch's own ids lack */
        if (entry && epoch && !strchr(entry, ':'))
            entry = context_printf(context, "%.*s:%s", (int)(epoch - id), id, entry);
        uint32_t texts = context->strings.count;
        FailedGuard guard = guard_reason_read(context, reason);
        size_t new_text = context->strings.count > texts ? 3 * reason.length + 256 : 0;
        process_charge(process, sizeof guard + new_text);
        guard.plan = entry ? mention(process, recompile, entry) : -1;
        run->guards.items[first + i] = guard;
    }
}

static Plan *record(Process *process, const Recompile *recompile, const char *id)
{
    Run *run = &process->found.run;
    int first = run->guards.count;
    add_guards(process, recompile, id);
    int place = mention(process, recompile, id);
    Plan *plan = &run->plans.items[place];
    if (plan->guard_count) {
        place = place_of(process, add_plan(process, id));
        mention(process, recompile, id);
        plan = &run->plans.items[place];
    }
    plan->first_guard = first;
    plan->guard_count = run->guards.count - first;
    const char *key = frame_key(process->context, recompile);
    map_insert(&process->frames, key, strlen(key))->number = place + 1;
    return plan;
}

void process_add_recompile(Process *process, const Recompile *recompile)
{
    record(process, recompile, recompile->id ? recompile->id : count_id(process, recompile, 0));
}

/* The compilation that a limit warning is about, if the log has reported it as a recompile. */
static Plan *find_refused(Process *process, const Recompile *refused, int limit)
{
    Plan *plan = process_find_plan(process, refused->id);
    if (plan && (!plan->function || !refused->function || plan->function == refused->function))
        return plan;
    plan = plan_in(process, &process->frames, frame_key(process->context, refused));
    Slice frame;
    if (!plan || plan != &vec_last(&process->found.run.plans))
        return NULL;
    int number = split_id(slice_of(plan->id), &frame);
    return number >= (refused->id ? split_id(slice_of(refused->id), &frame) : limit) ? plan : NULL;
}

void process_add_limit(Process *process, const Recompile *refused, int limit)
{
    Log *found = &process->found;
    Plan *plan = find_refused(process, refused, limit);
    if (found->limits.count >= LIMITS_KEPT || (plan && plan->refused))
        return;
    if (!plan)
        plan =
            record(process, refused, refused->id ? refused->id : count_id(process, refused, limit));
    plan->refused = true;
    plan->outcome = OUTCOME_REFUSED;
    vec_push(&found->limits,
             (LimitHit){plan->id, refused->function, refused->location, limit, refused->setting});
}
