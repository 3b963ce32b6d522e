/* On a GPU, loops are left unmerged until fusion is over. So a pointwise group's can still be put
 * in another order, or be cut into a reduction's rows, where that lets it share an access. */
#include "analysis/inductor/schedule/tiling.h"

/* What a launch is worth: a microsecond of an H100's memory traffic. */
#define LAUNCH_BYTES 3.35e6

/* The buffers that it accesses at an index that is not a plain number. Leaves the stamp on them. */
static IdList indexed_buffers(Scheduler *scheduler, const Group *group)
{
    IdList buffers = {0};
    scheduler->stamp++;
    for (int side = 0; side < 2; side++) {
        FOR_EACH (dep, side ? &group->now.writes : &group->now.reads) {
            BufferFacts *buffer = buffer_facts(scheduler, (*dep)->buffer);
            if ((*dep)->kind != DEPENDENCY_MEMORY || !(*dep)->index.expr ||
                buffer->mark == scheduler->stamp)
                continue;
            buffer->mark = scheduler->stamp;
            vec_push(&buffers, (*dep)->buffer);
        }
    }
    return buffers;
}

/* In the order of the group that has fewer, which settles ties. */
static IdList common_buffers(Scheduler *scheduler, const Group *first, const Group *second)
{
    IdList lists[] = {indexed_buffers(scheduler, first), indexed_buffers(scheduler, second)};
    int kept = lists[0].count >= lists[1].count, count = 0;
    scheduler->stamp++;
    FOR_EACH (buffer, &lists[!kept])
        buffer_facts(scheduler, *buffer)->mark = scheduler->stamp;
    FOR_EACH (buffer, &lists[kept]) {
        if (buffer_facts(scheduler, *buffer)->mark == scheduler->stamp)
            lists[kept].items[count++] = *buffer;
    }
    lists[kept].count = count;
    vec_free(&lists[!kept]);
    return lists[kept];
}

static Dep last_access(const Group *group, int buffer)
{
    Dep write = deps_last_on(group->now.writes, buffer);
    return write ? write : deps_last_on(group->now.reads, buffer);
}

/* Whether every loop of the write has its like in the read, as it must if reordering is to help. */
static bool has_loops_of(Scheduler *scheduler, Dep read, Dep write)
{
    if (read->kind != DEPENDENCY_MEMORY || write->kind != DEPENDENCY_MEMORY)
        return true;
    SizeList have = dep_normal(scheduler, read)->sizes;
    FOR_EACH (wanted, &dep_normal(scheduler, write)->sizes) {
        int i = 0;
        while (i < have.count && !size_same(have.items[i], *wanted))
            i++;
        if (i == have.count)
            return false;
    }
    return true;
}

/* Of the buffers that the two walk alike but for the order: one that passes between them if there
 * is any, and the largest. -1 if there is none, or if one that passes is beyond help. */
static int buffer_to_match(Scheduler *scheduler, const Group *first, const Group *second)
{
    IdList common = common_buffers(scheduler, first, second);
    int best = -1;
    int64_t most = -1;
    bool best_passes = false;
    FOR_EACH (buffer, &common) {
        Dep ours = last_access(first, *buffer), theirs = last_access(second, *buffer);
        bool we_write = deps_last_on(first->now.writes, *buffer);
        bool passes = we_write || deps_last_on(second->now.writes, *buffer);
        int64_t numel = size_hint(dep_numel(ours));
        if (dep_by_stride(scheduler, ours) == dep_by_stride(scheduler, theirs)) {
            if (passes != best_passes ? passes : numel > most) {
                best = *buffer;
                best_passes = passes;
                most = numel;
            }
        } else if (passes &&
                   !has_loops_of(scheduler, we_write ? theirs : ours, we_write ? ours : theirs)) {
            best = -1;
            break;
        }
    }
    vec_free(&common);
    return best;
}

static bool reorder_to_match(Scheduler *scheduler, Group *group, Dep own, Dep other)
{
    SizeList sizes = body_iteration_sizes(group_body(group));
    FOR_EACH (piece, group->form == FORM_FOREACH ? &group->parts : &group->members) {
        if (!group_is_single(*piece) ||
            !size_list_same(body_iteration_sizes(group_body(*piece)), sizes))
            return false;
    }
    if (!sizes.count || sizes.count != own->sizes.count)
        return false;
    int *order = NEW(int, sizes.count);
    bool is_found = dependency_order_to_match(own, other, order);
    for (int i = 0; is_found && i < group->members.count; i++) {
        Group *member = group->members.items[i];
        group_set_body(scheduler, member, body_reorder(scheduler->scope, &member->now.body, order),
                       false);
    }
    if (is_found)
        group_refresh(scheduler, group);
    free(order);
    return is_found;
}

static int64_t reorder_loops(Scheduler *scheduler, Group *first, Group *second)
{
    int buffer = scheduler->config->loop_ordering_after_fusion
                     ? buffer_to_match(scheduler, first, second)
                     : -1;
    if (buffer < 0)
        return -1;
    Dep ours = last_access(first, buffer), theirs = last_access(second, buffer);
    if (ours->kind != DEPENDENCY_MEMORY)
        return -1;
    if (ours->sizes.count != theirs->sizes.count)
        return dep_normal(scheduler, ours) == dep_normal(scheduler, theirs) ? dep_bytes(ours) : -1;
    bool is_reordered =
        !first->is_reduction
            ? reorder_to_match(scheduler, first, ours, theirs)
            : !second->is_reduction && reorder_to_match(scheduler, second, theirs, ours);
    return is_reordered ? fusion_worth(scheduler, first, second) : -1;
}

static bool have_access_alike(Scheduler *scheduler, const Group *first, const Group *second)
{
    IdList common = common_buffers(scheduler, first, second);
    bool is_found = false;
    FOR_EACH (buffer, &common)
        is_found = is_found || deps_are_alike(scheduler, last_access(first, *buffer),
                                              last_access(second, *buffer));
    vec_free(&common);
    return is_found;
}

static void reshape(Scheduler *scheduler, Group *group, SizeList shape, bool normalizes)
{
    FOR_EACH (member, &group->members) {
        GroupLoops *now = &(*member)->now;
        if (!size_list_same(now->reshaped.sizes, shape))
            now->reshaped = body_reshape(scheduler->scope, &now->body, shape);
        group_set_body(scheduler, *member, now->reshaped, normalizes);
    }
    group_refresh(scheduler, group);
}

static double cost_alone(Scheduler *scheduler, const Group *group)
{
    bool is_staged = group->form == FORM_NESTED || group->form == FORM_LANES;
    return is_staged ? NAN : coalescing_choose(scheduler, group->members).cost;
}

/* Whether the two, once reshaped, would make more scattered accesses than they do apart. */
static bool reshaping_scatters(Scheduler *scheduler, Group *first, Group *second, Group *pointwise,
                               SizeList shape)
{
    const InductorConfig *config = scheduler->config;
    if (!config->reindexing_keeps_coalescing || !config->triton_coalesce_tiling_analysis)
        return false;
    int mark = scheduler->journal.count;
    double apart = cost_alone(scheduler, first) + cost_alone(scheduler, second);
    reshape(scheduler, pointwise, shape, false);
    double fused =
        coalescing_choose(scheduler, group_span_join(scheduler, first->members, second->members))
            .cost;
    loops_undo(scheduler, mark);
    if (config->reindexing_weighs_launch)
        return fused > apart + LAUNCH_BYTES;
    scheduler->guessed_launch_cost |= fused > apart && fused <= apart + LAUNCH_BYTES;
    return fused > apart;
}

bool reshape_for_reduction(Scheduler *scheduler, Group *first, Group *second)
{
    if (!scheduler->config->loop_reindexing_after_fusion || first->on_cpu ||
        first->form == FORM_FOREACH || second->form == FORM_FOREACH ||
        first->is_reduction == second->is_reduction)
        return false;
    Group *reduction = first->is_reduction ? first : second;
    Group *pointwise = first->is_reduction ? second : first;
    SizeList shape = {(Size[]){group_rows(reduction), group_row_width(reduction)}, 2};
    bool has_shape = true;
    FOR_EACH (member, &pointwise->members) {
        if (!single_fits(*member, shape))
            return false;
        has_shape &= size_list_same((*member)->now.body.sizes, shape);
    }
    if (has_shape)
        return false;

    shape = size_list_copy(scheduler->scope, shape.items, 2);
    int mark = scheduler->journal.count;
    reshape(scheduler, pointwise, shape, false);
    bool helps = have_access_alike(scheduler, first, second);
    loops_undo(scheduler, mark);
    if (!helps || reshaping_scatters(scheduler, first, second, pointwise, shape))
        return false;
    reshape(scheduler, pointwise, shape, !scheduler->config->loop_ordering_after_fusion);
    return true;
}

int64_t rearrange_loops(Scheduler *scheduler, Group *first, Group *second)
{
    if (first->on_cpu)
        return -1;
    int64_t worth = reorder_loops(scheduler, first, second);
    if (worth >= 0 || !reshape_for_reduction(scheduler, first, second))
        return worth;
    worth = reorder_loops(scheduler, first, second);
    return worth >= 0 ? worth : fusion_worth(scheduler, first, second);
}
