/* Whether two groups may fuse: the checks that hold on any device, in Inductor's order. */
#include "analysis/inductor/schedule/stages.h"

enum {
    DISTANCE_LIMIT = 64,
    REUSE_WEIGHT = 32, /* elements that could have been reused, to a byte of traffic saved */
};

int64_t shared_accesses(Scheduler *scheduler, const Group *a, const Group *b, bool counts_bytes)
{
    int64_t mark = deps_mark(scheduler, a->now.reads, a->now.writes);
    uint64_t total = 0;
    for (int side = 0; side < 2; side++) {
        FOR_EACH (dep, side ? &b->now.writes : &b->now.reads) {
            if (dep_has_mark(*dep, mark))
                total += (uint64_t)(counts_bytes ? dep_bytes(*dep) : size_hint(dep_numel(*dep)));
        }
    }
    return (int64_t)total;
}

int64_t fusion_worth(Scheduler *scheduler, Group *a, Group *b)
{
    return mix_order_applies(scheduler, a, b) ? mix_order_elements(scheduler, a)
                                              : shared_accesses(scheduler, a, b, true);
}

/* The stand-in for a buffer whose memory is free again once this one user has read it; or NULL. */
static BufferFacts *reusable_memory(const Scheduler *scheduler, Dep read)
{
    const BufferFacts *buffer = buffer_facts(scheduler, read->buffer);
    bool is_freed = buffer->writer && buffer->user_count == 1 && buffer->reuse_key >= 0;
    return is_freed ? buffer_facts(scheduler, buffer->reuse_key) : NULL;
}

/* Apart, the second's input might have had the memory of the first's. */
static bool raises_peak_memory(Scheduler *scheduler, Group *first, Group *second)
{
    int64_t mark = ++scheduler->stamp;
    double elements = 0;
    FOR_EACH (read, &first->now.reads) {
        BufferFacts *memory = reusable_memory(scheduler, *read);
        if (memory)
            memory->mark = mark;
    }
    FOR_EACH (read, &second->now.reads) {
        BufferFacts *memory = reusable_memory(scheduler, *read);
        if (!memory || memory->mark != mark)
            continue;
        if (memory->span.expr)
            return false;
        elements += (double)memory->span.value;
        memory->mark = 0;
    }
    return elements > 0 && elements > REUSE_WEIGHT * (double)fusion_worth(scheduler, first, second);
}

static Ruling check_limits(Scheduler *scheduler, Group *first, Group *second, int64_t worth)
{
    if (!worth)
        return ruling_refuse(REFUSAL_NO_SHARED_DATA);
    if (first->form != FORM_FOREACH && second->form != FORM_FOREACH &&
        first->members.count + second->members.count > scheduler->config->max_fusion_size)
        return ruling_refuse(REFUSAL_TOO_MANY_NODES);
    return ruling_require(!raises_peak_memory(scheduler, first, second), REFUSAL_PEAK_MEMORY);
}

static Ruling check_horizontal(Scheduler *scheduler, Group *first, Group *second, int64_t worth)
{
    if (!mix_order_applies(scheduler, first, second)) {
        if (worth < scheduler->config->score_fusion_memory_threshold)
            return ruling_refuse(REFUSAL_TOO_LITTLE_SHARED);
        if (group_distance(first, second) > DISTANCE_LIMIT)
            return ruling_refuse(REFUSAL_TOO_FAR);
    }
    return group_policy(first)->check_horizontal(scheduler, first, second);
}

static Ruling check_vertical(Scheduler *scheduler, Group *first, Group *second,
                             const ServedReads *served)
{
    Ruling ruling = check_dependencies(scheduler, first, second, served);
    return ruling.is_refused ? ruling
                             : group_policy(first)->check_vertical(scheduler, first, second);
}

/* Their worth, after any change of loops that is tried when they share too little. */
static int64_t improved_worth(Scheduler *scheduler, Group *first, Group *second, CheckMode mode,
                              int64_t worth)
{
    int enough = scheduler->config->score_fusion_memory_threshold;
    if (worth < enough && mode == CHECK_REORDERING) {
        int64_t changed = rearrange_loops(scheduler, first, second);
        worth = changed < 0 ? worth : changed;
    }
    if (worth < enough) {
        int64_t changed = invert_indices(scheduler, first, second);
        worth = changed < 0 ? worth : changed;
    }
    return worth;
}

/* `served` is NULL unless they are to be stages of one reduction, whose loops must stay. */
static Ruling check_sharing(Scheduler *scheduler, Group *first, Group *second, CheckMode mode,
                            const ServedReads *served)
{
    bool is_vertical = group_precedes(first, second);
    int64_t worth = mode == CHECK_NO_MIX_ORDER ? shared_accesses(scheduler, first, second, true)
                                               : fusion_worth(scheduler, first, second);
    if (!served)
        worth = improved_worth(scheduler, first, second, mode, worth);
    else if (is_vertical)
        worth += followed_bytes(scheduler, first, second, served);
    Ruling ruling = check_limits(scheduler, first, second, worth);
    if (ruling.is_refused)
        return ruling;
    if (!is_vertical)
        return check_horizontal(scheduler, first, second, worth);
    ruling = check_vertical(scheduler, first, second, served);
    /* Other loops would not move a group that stands between them. */
    if (ruling.is_refused && ruling.kind != REFUSAL_BETWEEN && !served &&
        reshape_for_reduction(scheduler, first, second))
        ruling = check_vertical(scheduler, first, second, NULL);
    return ruling;
}

static Ruling check_pair(Scheduler *scheduler, Group *first, Group *second, CheckMode mode)
{
    if (second->form == FORM_NESTED)
        return ruling_refuse(REFUSAL_NESTED_STAGES);
    if (first->form == FORM_MIX_ORDER)
        return mix_order_check_joining(scheduler, first, second);
    if (second->form == FORM_MIX_ORDER)
        return ruling_refuse(REFUSAL_MIX_ORDER);
    if (group_precedes(second, first))
        return ruling_refuse(REFUSAL_ORDER);
    if (!device_equal(single_operation(scheduler, first)->device,
                      single_operation(scheduler, second)->device))
        return ruling_refuse(REFUSAL_DEVICE);

    Staging staging = {.producer = first};
    Ruling ruling = stages_check(scheduler, &staging, second);
    if (!ruling.is_refused)
        ruling = check_sharing(scheduler, staging.producer, second, mode,
                               staging.has_plan ? &staging.served : NULL);
    vec_free(&staging.served);
    return ruling;
}

Ruling check_fusion(Scheduler *scheduler, Group *first, Group *second, CheckMode mode)
{
    int mark = scheduler->journal.count;
    Ruling ruling = check_pair(scheduler, first, second, mode);
    if (ruling.is_refused)
        loops_undo(scheduler, mark);
    return ruling;
}
