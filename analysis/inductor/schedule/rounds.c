/* A round lists the pairs that use one buffer and may fuse, ranks them, and goes down the list. By
 * a pair's turn either side may have grown, so it is checked again. Rounds repeat until one fuses
 * nothing, and a last one may reorder loops. */
#include "analysis/inductor/schedule/internal.h"
#include "analysis/inductor/schedule/timsort.h"

enum {
    ROUND_LIMIT = 10,
    DECISIVE_RATIO = 16, /* so many times the bytes outweigh being of a kind */
};

typedef struct {
    Group *first, *second;
    int buffer; /* that brought them together */
    int priority, kinship, distance;
    int64_t worth;
} Candidate;

typedef VEC(Group *) GroupBuilder;

typedef struct {
    Scheduler *scheduler;
    KernelSchedule *schedule;
    CheckMode mode;
    VEC(Candidate) candidates;
    Map tried;
    ScheduleRound *record;
} Round;

static void keep_refusal(const Round *round, const Candidate *pair, Ruling ruling)
{
    vec_push(&round->schedule->refusals,
             (ScheduleRefusal){pair->first->operation, pair->second->operation, ruling.kind,
                               ruling.buffer < 0 ? pair->buffer : ruling.buffer});
}

static void consider(Round *round, Group *first, Group *second, int buffer)
{
    int key[] = {first->id, second->id};
    if (map_insert(&round->tried, key, sizeof key)->number++)
        return;
    Candidate pair = {first, second, buffer};
    Ruling ruling = check_fusion(round->scheduler, first, second, round->mode);
    bool may_lead = second->form == FORM_FOREACH || second->form == FORM_NESTED;
    if (!ruling.is_refused)
        vec_push(&round->candidates, pair);
    else if (may_lead && !check_fusion(round->scheduler, second, first, round->mode).is_refused)
        vec_push(&round->candidates, (Candidate){second, first, buffer});
    else
        keep_refusal(round, &pair, ruling);
}

static void add_uses(GroupBuilder *users, IdList *buffers, Group *group, DepList deps)
{
    FOR_EACH (dep, &deps) {
        GroupBuilder *list = &users[(*dep)->buffer];
        if (!list->count)
            vec_push(buffers, (*dep)->buffer);
        if (!list->count || vec_last(list) != group)
            vec_push(list, group);
    }
}

static void find_candidates(Round *round)
{
    const Scheduler *scheduler = round->scheduler;
    GroupBuilder *users = NEW(GroupBuilder, scheduler->buffers.count + 1);
    IdList buffers = {0}; /* by their first use */
    FOR_EACH (group, &scheduler->line) {
        for (int i = 0; (*group)->has_loops && i < (*group)->members.count; i++) {
            add_uses(users, &buffers, *group, (*group)->members.items[i]->now.reads);
            add_uses(users, &buffers, *group, (*group)->members.items[i]->now.writes);
        }
    }
    int reach = scheduler->config->max_fusion_buffer_group_pairwise_attempts;
    FOR_EACH (buffer, &buffers) {
        GroupBuilder *list = &users[*buffer];
        for (int i = 0; i < list->count; i++) {
            for (int j = i + 1; j < list->count && j - i <= reach; j++)
                consider(round, list->items[i], list->items[j], *buffer);
        }
        vec_free(list);
    }
    vec_free(&buffers);
    free(users);
}

static void score(Scheduler *scheduler, Candidate *pair)
{
    Group *first = pair->first, *second = pair->second;
    pair->worth = fusion_worth(scheduler, first, second);
    pair->distance = group_distance(first, second);
    pair->kinship = first->is_reduction == second->is_reduction && pair->worth > 0;
    /* Ordinary fusions get their turn before a nested reduction fixes the loops. */
    if (scheduler->config->triton_nested_reduction && first->is_reduction && second->is_reduction &&
        group_precedes(first, second) &&
        !(first->on_cpu ? size_list_same(body_reduction_sizes(group_body(first)),
                                         body_reduction_sizes(group_body(second)))
                        : size_same(group_row_width(first), group_row_width(second))))
        pair->kinship = -1;
}

static bool ranks_lower(const void *left, const void *right)
{
    const Candidate *a = left, *b = right;
    if ((double)MAX(a->worth, b->worth) > (double)MIN(a->worth, b->worth) * DECISIVE_RATIO)
        return a->worth < b->worth;
    if (a->kinship != b->kinship)
        return a->kinship < b->kinship;
    return a->worth != b->worth ? a->worth < b->worth : a->distance > b->distance;
}

static void try_fusion(const Round *round, const Candidate *candidate)
{
    Scheduler *scheduler = round->scheduler;
    Group *first = candidate->first->members.items[0]->owner;
    Group *second = candidate->second->members.items[0]->owner;
    if (first == second)
        return;
    Ruling ruling = check_fusion(scheduler, first, second, round->mode);
    if (!ruling.is_refused && line_has_between(scheduler, first, second))
        ruling = ruling_refuse(REFUSAL_CYCLE);
    if (ruling.is_refused) {
        keep_refusal(round, &(Candidate){first, second, candidate->buffer}, ruling);
        return;
    }
    ScheduleFusion fusion = {first->operation, second->operation,
                             (double)shared_accesses(scheduler, first, second, true),
                             first->now.is_rearranged || second->now.is_rearranged};
    vec_push(&round->record->fusions, fusion);
    line_replace(scheduler, first, second, group_policy(first)->fuse(scheduler, first, second));
}

static void fuse_candidates(Round *round)
{
    Scheduler *scheduler = round->scheduler;
    int best = INT32_MAX;
    FOR_EACH (pair, &round->candidates) {
        const KernelPolicy *policy = group_policy(pair->first);
        pair->priority =
            policy->priority ? policy->priority(scheduler, pair->first, pair->second) : 0;
        best = MIN(best, pair->priority);
    }
    VEC(const void *) ranked = {0};
    FOR_EACH (pair, &round->candidates) {
        if (pair->priority == best) {
            score(scheduler, pair);
            vec_push(&ranked, pair);
        }
    }
    timsort_descending(ranked.items, ranked.count, ranks_lower);
    FOR_EACH (pair, &ranked)
        try_fusion(round, *pair);
    vec_free(&ranked);
}

static int compare_first_orders(const void *left, const void *right)
{
    const Group *a = *(Group *const *)left, *b = *(Group *const *)right;
    return (a ? a->first_order : INT32_MAX) - (b ? b->first_order : INT32_MAX);
}

static void record_line(const Scheduler *scheduler, ScheduleRound *record)
{
    FOR_EACH (group, &scheduler->line) {
        vec_push(&record->group_starts, record->operations.count);
        FOR_EACH (member, &(*group)->members)
            vec_push(&record->operations, (*member)->operation);
    }
}

/* False if it fused nothing. */
static bool run_round(Scheduler *scheduler, KernelSchedule *schedule, CheckMode mode)
{
    vec_push(&schedule->rounds, (ScheduleRound){.may_reorder_loops = mode == CHECK_REORDERING});
    Round round = {scheduler, schedule, mode, .record = &vec_last(&schedule->rounds)};
    schedule->refusals.count = scheduler->journal.count = 0;
    FOR_EACH (group, &scheduler->line)
        prune_waits(scheduler, *group);
    find_candidates(&round);
    fuse_candidates(&round);
    vec_sort(&scheduler->line, compare_first_orders);
    line_sort(scheduler);
    record_line(scheduler, round.record);
    vec_free(&round.candidates);
    map_free(&round.tried);
    return round.record->fusions.count;
}

void rounds_run(Scheduler *scheduler, KernelSchedule *schedule)
{
    const InductorConfig *config = scheduler->config;
    vec_extend(&schedule->rounds, 1);
    record_line(scheduler, &schedule->rounds.items[0]);
    for (int i = 0; i < ROUND_LIMIT && run_round(scheduler, schedule, CHECK_PLAIN); i++)
        continue;
    if (config->loop_ordering_after_fusion || config->loop_index_inversion_in_fusion)
        run_round(scheduler, schedule, CHECK_REORDERING);
}
