/* The C++ policy. A kernel is a nest of loops, so two groups share one if their loops are the same
 * once merged. A group that needs another may also share just its outer loops, and run after it. */
#include "analysis/inductor/schedule/internal.h"

typedef enum {
    NESTS_DIFFER,
    NESTS_SAME,     /* or the second reduces over some of the first one's loops */
    NESTS_UNMERGED, /* they will be the same, once one has given up merging its loops */
} Likeness;

static SizeList iteration_of(const Group *group)
{
    return body_iteration_sizes(group_body(group));
}

static bool has_reduction_loops(const Group *group)
{
    return body_reduction_sizes(group_body(group)).count;
}

static bool have_same_loops(const Group *a, const Group *b)
{
    return size_list_same(group_body(a)->sizes, group_body(b)->sizes) &&
           group_body(a)->iteration_count == group_body(b)->iteration_count;
}

/* Orders and merges each member's loops anew, merging only those that `peer` could as well. */
static void merge_no_more_than(Scheduler *scheduler, Group *group, const Group *peer)
{
    VEC(BodyAccess) accesses = {0};
    FOR_EACH (member, &peer->members) {
        const LoopBody *body = &single_operation(scheduler, *member)->loops.body;
        for (int i = 0; i < body->access_count; i++)
            vec_push(&accesses, body->accesses[i]);
    }
    LoopOrdering how = {.merges = true,
                        .peer = &(LoopBody){.accesses = accesses.items, accesses.count}};
    FOR_EACH (member, &group->members) {
        const LoopBody *body = &single_operation(scheduler, *member)->loops.body;
        group_set_body(scheduler, *member, body_order_loops(scheduler->scope, body, how), true);
    }
    group_refresh(scheduler, group);
    vec_free(&accesses);
}

/* For a single that has become one flat loop, and a group over the same tensor shape that has not.
 * The caller takes the changes back if they are not wanted. */
static bool unmerge_to_match(Scheduler *scheduler, Group *first, Group *second)
{
    bool is_first_flatter = iteration_of(first).count < iteration_of(second).count;
    Group *flat = is_first_flatter ? first : second, *nested = is_first_flatter ? second : first;
    if (has_reduction_loops(first) || has_reduction_loops(second) || !group_is_single(flat) ||
        (iteration_of(first).count != 1 && iteration_of(second).count != 1))
        return false;
    SizeList shape = single_operation(scheduler, flat)->loops.ranges;
    FOR_EACH (member, &nested->members) {
        if (!size_list_same(single_operation(scheduler, *member)->loops.ranges, shape))
            return false;
    }
    merge_no_more_than(scheduler, flat, nested);
    if (have_same_loops(flat, nested))
        return true;
    merge_no_more_than(scheduler, nested, flat);
    FOR_EACH (member, &nested->members) {
        if (!have_same_loops(flat, *member))
            return false;
    }
    return true;
}

static Likeness compare_nests(Scheduler *scheduler, Group *first, Group *second)
{
    if (have_same_loops(first, second) ||
        (!has_reduction_loops(first) &&
         size_list_same(iteration_of(first), group_body(second)->sizes)))
        return NESTS_SAME;
    int mark = scheduler->journal.count;
    bool can_match = unmerge_to_match(scheduler, first, second);
    loops_undo(scheduler, mark);
    return can_match ? NESTS_UNMERGED : NESTS_DIFFER;
}

static Ruling check_one_nest(Scheduler *scheduler, Group *first, Group *second)
{
    if (first->form == FORM_OUTER_LOOP || second->form == FORM_OUTER_LOOP)
        return ruling_refuse(REFUSAL_CPU_OUTER_LOOPS);
    return ruling_require(compare_nests(scheduler, first, second) != NESTS_DIFFER,
                          REFUSAL_CPU_LOOPS);
}

static Ruling check_horizontal(Scheduler *scheduler, Group *first, Group *second)
{
    if (first->members.count + second->members.count >
        scheduler->config->cpp_max_horizontal_fusion_size)
        return ruling_refuse(REFUSAL_CPU_TOO_MANY_NODES);
    return check_one_nest(scheduler, first, second);
}

static GroupSpan nests_of(Group *const *group)
{
    return (*group)->form == FORM_OUTER_LOOP ? (*group)->parts : (GroupSpan){group, 1};
}

/* How many outer loops they can share: all those of one of them, and as many as either does now. */
static int shared_depth(Group *first, Group *second)
{
    if (first->form == FORM_FOREACH || second->form == FORM_FOREACH)
        return 0;
    if (first->shared_depth && second->shared_depth)
        return first->shared_depth == second->shared_depth ? first->shared_depth : 0;
    GroupSpan earlier = nests_of(&first);
    SizeList a = iteration_of(earlier.items[earlier.count - 1]);
    SizeList b = iteration_of(nests_of(&second).items[0]);
    int depth = MIN(a.count, b.count), settled = MAX(first->shared_depth, second->shared_depth);
    bool fits = size_list_same(size_list_slice(a, 0, depth), size_list_slice(b, 0, depth));
    return fits && (!settled || settled == depth) ? depth : 0;
}

/* A reduction's result is not ready until its loops have ended. */
static Ruling check_following(Scheduler *scheduler, Group *first, Group *second)
{
    return first->is_reduction && first->form != FORM_OUTER_LOOP
               ? ruling_refuse(REFUSAL_CPU_AFTER_REDUCTION)
               : check_one_nest(scheduler, first, second);
}

static Ruling check_vertical(Scheduler *scheduler, Group *first, Group *second)
{
    return shared_depth(first, second) ? ruling_allow() : check_following(scheduler, first, second);
}

static bool shares_only_outer_loops(Scheduler *scheduler, Group *first, Group *second)
{
    return group_precedes(first, second) && shared_depth(first, second) &&
           check_following(scheduler, first, second).is_refused;
}

/* Outer loops wait until nothing else will fuse. */
static int priority(Scheduler *scheduler, Group *first, Group *second)
{
    return shares_only_outer_loops(scheduler, first, second);
}

static Group *fuse(Scheduler *scheduler, Group *first, Group *second)
{
    if (first->form == FORM_FOREACH || second->form == FORM_FOREACH)
        return foreach_fuse(scheduler, first, second);
    if (compare_nests(scheduler, first, second) == NESTS_UNMERGED) {
        unmerge_to_match(scheduler, first, second);
    } else if (shares_only_outer_loops(scheduler, first, second)) {
        Group *group = group_new(scheduler, FORM_OUTER_LOOP,
                                 group_span_join(scheduler, nests_of(&first), nests_of(&second)));
        group->shared_depth = shared_depth(first, second);
        return group;
    }
    return group_of_two(scheduler, FORM_PLAIN, first, second);
}

const KernelPolicy cpp_policy = {check_vertical, check_horizontal, priority, fuse};
