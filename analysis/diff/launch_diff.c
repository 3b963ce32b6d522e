#include "analysis/diff/launch_diff.h"

#include <math.h>

#include "analysis/logs/python_text.h"

static const UserLaunch *launch_at(const LaunchDiff *diff, int side, int place)
{
    return &diff->lists[side].launches.items[place];
}

static bool differs(const LaunchDiff *diff, const UserLaunch *launch)
{
    return !census_agrees(&diff->censuses[BEFORE], &diff->censuses[AFTER],
                          launch_work(launch, diff->by_kind));
}

static NodeId leader_of(NodeId *leaders, NodeId node)
{
    while (leaders[node] != node)
        node = leaders[node] = leaders[leaders[node]];
    return node;
}

/* None for work that goes back to no operator, such as the write to an input at the end. */
static NodeId anchor_of(const UserLaunch *launch)
{
    const IdList *nodes = launch->results.count ? &launch->results : &launch->operators;
    return nodes->count ? vec_last(nodes) : 0;
}

typedef enum { RESULT_OF_NONE, RESULT_OF_SAME, RESULT_OF_CHANGED } Fate;

static NodeId first_user(const Graph *graph, NodeId node)
{
    FOR_EACH_OUTPUT (output, graph, node) {
        FOR_EACH_USE (use, graph, output)
            return use_user(graph, use);
    }
    return 0;
}

/* Work that the other side has no launch for, as the softmax of an attention that it has fused,
 * goes with the next work that it has, if that changed too. Gives that, or else the node itself. */
static NodeId heir_of(const Graph *input, const Fate *fates, NodeId node)
{
    enum { STEP_LIMIT = 16 };
    NodeId heir = node;
    for (int step = 0; heir && fates[heir] == RESULT_OF_NONE && step < STEP_LIMIT; step++)
        heir = first_user(input, heir);
    return heir && fates[heir] == RESULT_OF_CHANGED ? heir : node;
}

static void link_results(const LaunchDiff *diff, int side, NodeId *leaders)
{
    const Graph *input = diff->lists[side].input;
    Fate *fates = NEW(Fate, input->nodes.count);
    FOR_EACH (launch, &diff->lists[!side].launches) {
        Fate fate = differs(diff, launch) ? RESULT_OF_CHANGED : RESULT_OF_SAME;
        FOR_EACH (node, &launch->results)
            fates[*node] = MAX(fates[*node], fate);
    }
    FOR_EACH (launch, &diff->lists[side].launches) {
        if (!differs(diff, launch))
            continue;
        bool is_absorbed = true;
        FOR_EACH (node, &launch->results) {
            leaders[leader_of(leaders, *node)] = leader_of(leaders, anchor_of(launch));
            is_absorbed &= fates[*node] == RESULT_OF_NONE;
        }
        NodeId anchor = anchor_of(launch);
        if (is_absorbed)
            leaders[leader_of(leaders, anchor)] = leader_of(leaders, heir_of(input, fates, anchor));
    }
    free(fates);
}

static void gather_changes(LaunchDiff *diff)
{
    int count = diff->lists[BEFORE].input->nodes.count;
    NodeId *leaders = NEW(NodeId, count);
    int *places = NEW(int, count);
    for (NodeId node = 0; node < count; node++)
        leaders[node] = node;
    for (int side = 0; side < SIDES; side++)
        link_results(diff, side, leaders);
    vec_reserve(&diff->changes, 1);
    for (int side = 0; side < SIDES; side++) {
        for (int place = 0; place < diff->lists[side].launches.count; place++) {
            const UserLaunch *launch = launch_at(diff, side, place);
            if (!differs(diff, launch))
                continue;
            int *change = &places[leader_of(leaders, anchor_of(launch))];
            if (!*change) {
                vec_push(&diff->changes, (LaunchChange){.cause = -1});
                *change = diff->changes.count;
            }
            vec_push(&diff->changes.items[*change - 1].launches[side], place);
        }
    }
    free(leaders);
    free(places);
}

/* The user's own line is preferred to a library's, and that to none. */
static int place_merit(const Graph *input, NodeId node)
{
    const char *location = graph_node(input, node)->location;
    return !node ? 0 : !location ? 1 : python_is_library(slice_of(location)) ? 2 : 3;
}

/* Picks its node on the way. Equal for the same change in another layer. */
static Hash take_likeness(const LaunchDiff *diff, LaunchChange *change)
{
    const Graph *input = diff->lists[BEFORE].input;
    Hash likeness = 0;
    for (int side = 0; side < SIDES; side++) {
        FOR_EACH (place, &change->launches[side]) {
            const UserLaunch *launch = launch_at(diff, side, *place);
            Hash hash = hash_mix(side, hash_text(launch->kind));
            FOR_EACH (node, &launch->operators)
                hash = hash_mix(hash, hash_text(node_op_name(input, *node)));
            likeness += hash;
            if (place_merit(input, anchor_of(launch)) > place_merit(input, change->node))
                change->node = anchor_of(launch);
        }
    }
    return hash_mix(likeness, hash_text(graph_node(input, change->node)->location));
}

typedef struct {
    double bytes;
    int launches, place;
} Rank;

static int compare_ranks(const void *left, const void *right)
{
    const Rank *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? 1 : -1;
    return a->launches != b->launches ? b->launches - a->launches : a->place - b->place;
}

static void count_and_rank(LaunchDiff *diff)
{
    Map firsts = {0};
    for (int i = 0; i < diff->changes.count; i++) {
        LaunchChange *change = &diff->changes.items[i];
        MapEntry *known = map_insert(&firsts, &(Hash){take_likeness(diff, change)}, sizeof(Hash));
        known->number = known->number ? known->number : i + 1;
        change->first = (int)known->number - 1;
        LaunchChange *first = &diff->changes.items[change->first];
        first->count++;
        for (int side = 0; side < SIDES; side++) {
            first->tallies[side].count += change->launches[side].count;
            FOR_EACH (place, &change->launches[side])
                first->tallies[side].bytes += launch_at(diff, side, *place)->bytes;
        }
    }
    VEC(Rank) ranks = {0};
    FOR_EACH (change, &diff->changes) {
        const LaunchTally *tallies = change->tallies;
        if (change->count)
            vec_push(&ranks,
                     (Rank){fabs(tallies[AFTER].bytes - tallies[BEFORE].bytes),
                            abs(tallies[AFTER].count - tallies[BEFORE].count), change->first});
    }
    vec_sort(&ranks, compare_ranks);
    FOR_EACH (rank, &ranks)
        vec_push(&diff->ranked, rank->place);
    vec_free(&ranks);
    map_free(&firsts);
}

LaunchDiff *launch_diff_new(const Job jobs[SIDES])
{
    LaunchDiff *diff = NEW(LaunchDiff, 1);
    if (!launches_find(&diff->lists[BEFORE], &jobs[BEFORE], true) ||
        !launches_find(&diff->lists[AFTER], &jobs[AFTER], true)) {
        launch_diff_free(diff);
        return NULL;
    }
    diff->by_kind = diff->lists[BEFORE].is_inductors && diff->lists[AFTER].is_inductors;
    for (int side = 0; side < SIDES; side++)
        diff->censuses[side] = census_take(&diff->lists[side], diff->by_kind);
    gather_changes(diff);
    count_and_rank(diff);
    return diff;
}

void launch_diff_free(LaunchDiff *diff)
{
    if (!diff)
        return;
    for (int side = 0; side < SIDES; side++) {
        launches_free(&diff->lists[side]);
        census_free(&diff->censuses[side]);
        FOR_EACH (change, &diff->changes)
            vec_free(&change->launches[side]);
    }
    vec_free(&diff->changes);
    vec_free(&diff->ranked);
    free(diff);
}

static bool holds(const IdList *list, int item)
{
    FOR_EACH (held, list) {
        if (*held == item)
            return true;
    }
    return false;
}

static const char *boundary_within(const LaunchList *list, const IdList *places)
{
    const LaunchReason *costliest = NULL;
    FOR_EACH (reason, &list->reasons) {
        if ((!costliest || reason->bytes > costliest->bytes) && holds(places, reason->first) &&
            holds(places, reason->second))
            costliest = reason;
    }
    return costliest ? costliest->sentence : NULL;
}

static bool has_rewrite(const LaunchList *list, const LaunchRewrite *like)
{
    FOR_EACH (rewrite, &list->rewrites) {
        if (rewrite->node == like->node && rewrite->what == like->what)
            return true;
    }
    return false;
}

static const LaunchRewrite *lone_rewrite(const LaunchDiff *diff, const LaunchChange *change,
                                         int side)
{
    FOR_EACH (rewrite, &diff->lists[side].rewrites) {
        FOR_EACH (place, &change->launches[side]) {
            if (holds(&launch_at(diff, side, *place)->operators, rewrite->node) &&
                !has_rewrite(&diff->lists[!side], rewrite))
                return rewrite;
        }
    }
    return NULL;
}

const char *launch_change_reason(const LaunchDiff *diff, const LaunchChange *change,
                                 const char *const names[SIDES])
{
    const Graph *input = diff->lists[BEFORE].input;
    int more = change->tallies[AFTER].bytes > change->tallies[BEFORE].bytes;
    const char *boundary = boundary_within(&diff->lists[more], &change->launches[more]);
    /* One that the other side has too explains nothing. */
    if (boundary && change->depth == DEPTH_SIDE &&
        change->launches[more].count >= change->launches[!more].count &&
        boundary != boundary_within(&diff->lists[!more], &change->launches[!more]))
        return context_printf(input->context, "Under %s, %s.", names[more], boundary);
    for (int side = AFTER; change->depth != DEPTH_RULE && side >= BEFORE; side--) {
        /* Beside another fuser, all that Inductor's passes do is on one side alone. */
        bool is_telling = diff->by_kind || (side == more && !diff->lists[side].is_inductors);
        const LaunchRewrite *rewrite = is_telling ? lone_rewrite(diff, change, side) : NULL;
        if (rewrite)
            return context_printf(input->context, "Only under %s, %s: %s.", names[side],
                                  operator_short_name(graph_node(input, rewrite->node)->op),
                                  rewrite->what);
    }
    return NULL;
}
