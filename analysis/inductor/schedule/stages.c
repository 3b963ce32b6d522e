/* Which plan of stages a pair calls for, and the proof that it serves each of their reads. */
#include "analysis/inductor/schedule/stages.h"

void stage_plan_free(StagePlan *plan)
{
    vec_free(&plan->epilogue);
    vec_free(&plan->links);
    vec_free(&plan->inner_links);
}

bool dep_keeps_rows(Scheduler *scheduler, Dep dep, Size rows, Size width)
{
    int used = 0;
    for (int i = 0; i < dep->sizes.count; i++)
        used += index_uses(dep->index, i);
    if (dependency_is_indirect(dep) || used <= 1)
        return !dependency_is_indirect(dep);
    if (!size_same(size_list_product(dep->sizes), size_mul(rows, width)))
        return false;
    for (int end = 0; end <= dep->sizes.count; end++) {
        if (size_same(size_list_product(size_list_slice(dep->sizes, 0, end)), rows))
            return true;
    }
    return dependency_is_contiguous(dep_normal(scheduler, dep));
}

/* Whether each element is written once, so that the value in a register is the one in memory. */
static bool can_forward(Scheduler *scheduler, Dep read, Dep write)
{
    for (int i = 0; i < write->sizes.count; i++) {
        if (!index_uses(write->index, i))
            return false;
    }
    return write->mode == STORE_PLAIN && !dependency_is_indirect(read) &&
           !dependency_is_indirect(write) &&
           (dependency_is_contiguous(dep_by_stride(scheduler, write)) ||
            dependency_is_injective(write));
}

/* Whether the read is the write, but for loops that its index ignores. */
static bool repeats_along_loops(Scheduler *scheduler, Dep read, Dep write)
{
    Size sizes[PIECE_LIMIT], values[PIECE_LIMIT] = {0};
    int count = 0;
    for (int i = 0; i < read->sizes.count; i++) {
        if (index_uses(read->index, i)) {
            values[i] = index_variable(scheduler->scope, count);
            sizes[count++] = read->sizes.items[i];
        }
    }
    Dependency squeezed = *read;
    squeezed.index = index_substitute(read->index, (SizeList){values, read->sizes.count});
    squeezed.sizes = size_list_copy(scheduler->scope, sizes, count);
    return count < read->sizes.count &&
           dep_normal(scheduler, dep_intern(scheduler, squeezed, false)) ==
               dep_normal(scheduler, write);
}

/* Whether it is the write with longer loops, which dwell on each element for a while. */
static bool repeats_within_loops(Scheduler *scheduler, Dep read, Dep write)
{
    int count = write->sizes.count;
    Size ranges[2 * PIECE_LIMIT], values[PIECE_LIMIT];
    if (read->sizes.count != count)
        return false;
    for (int i = 0; i < count; i++) {
        if (!size_known_multiple(read->sizes.items[i], write->sizes.items[i]))
            return false;
        Size dwell = index_floor_div(read->sizes.items[i], write->sizes.items[i]);
        ranges[i] = write->sizes.items[i];
        ranges[count + i] = dwell;
        values[i] = size_mul(index_variable(scheduler->scope, i), dwell);
        if (!size_is_one(dwell))
            values[i] = size_add(values[i], index_variable(scheduler->scope, count + i));
    }
    Size index = index_substitute(read->index, (SizeList){values, count});
    return size_same(index_simplify(index, (SizeList){ranges, 2 * count}), write->index);
}

static bool has_link(const StageLinks *links, Dep source, Dep read)
{
    FOR_EACH (link, links) {
        if (link->source == source && link->read == read)
            return true;
    }
    return false;
}

static bool plan_serves(Scheduler *scheduler, const StagePlan *plan, Dep read, Dep write)
{
    bool is_inner = false, is_epilogue = false;
    FOR_EACH (work, &plan->epilogue)
        is_epilogue |= deps_have(work->single->now.reads, read);
    for (int i = 0; plan->inner && i < plan->inner->members.count; i++) {
        const Group *member = plan->inner->members.items[i];
        is_inner |= !lanes_have_work(plan, member) && deps_have(member->now.reads, read);
    }
    if (read->sizes.count > PIECE_LIMIT || !can_forward(scheduler, read, write))
        return false;
    if (is_inner &&
        has_link(&plan->inner_links, dep_normal(scheduler, write), dep_normal(scheduler, read)))
        return true;
    if (is_epilogue)
        return has_link(&plan->links, write, read);
    return is_inner &&
           (deps_are_alike(scheduler, read, write) || repeats_along_loops(scheduler, read, write) ||
            repeats_within_loops(scheduler, read, write));
}

static bool prove(Scheduler *scheduler, const StagePlan *plan, Staging *staging,
                  const Group *second)
{
    FOR_EACH (link, &plan->links) {
        Size rows = plan->inner ? group_rows(plan->inner) : plan->rows;
        Size width = plan->inner ? group_row_width(plan->inner) : plan->width;
        if (link->picks_lane &&
            !(dep_keeps_rows(scheduler, link->source, plan->rows, plan->width) &&
              dep_keeps_rows(scheduler, link->read, rows,
                             index_floor_div(width, size_of(plan->factor)))))
            return false;
    }
    FOR_EACH (read, &second->now.unmet) {
        Dep write = deps_only_on(staging->producer->now.writes, (*read)->buffer);
        if ((*read)->kind != DEPENDENCY_MEMORY || !write ||
            read_follows_write(scheduler, *read, write))
            continue;
        if (!plan_serves(scheduler, plan, *read, write))
            return false;
        vec_push(&staging->served, (ServedRead){write, *read});
    }
    return true;
}

/* A kernel whose lanes are picked from registers cannot go back to looping over its rows. */
static bool can_loop_again(Scheduler *scheduler, const Group *group)
{
    if (group->form != FORM_LANES)
        return true;
    StagePlan plan = {group_rows(group), group_row_width(group)};
    bool has_lanes, can = lanes_plan(scheduler, &plan, group->members, &has_lanes);
    FOR_EACH (link, &plan.links)
        can &= !(plan.needs_whole_row && link->picks_lane && link->is_written);
    stage_plan_free(&plan);
    return can;
}

/* False if the two must stay apart. */
static bool plan_lanes(Scheduler *scheduler, StagePlan *plan, Staging *staging, Group *second)
{
    Group *first = staging->producer, *reduction = first->is_reduction ? first : second;
    GroupSpan singles = group_span_join(scheduler, first->members, second->members);
    bool has_lanes;
    *plan = (StagePlan){group_rows(reduction), group_row_width(reduction)};
    if (!lanes_plan(scheduler, plan, singles, &has_lanes))
        return !has_lanes || reduction == second;
    FOR_EACH (member, &second->members) {
        if (reduction->form != FORM_LANES && !lanes_have_work(plan, *member))
            return false;
    }
    staging->has_plan = !plan->needs_whole_row || lanes_apply(scheduler, singles);
    return true;
}

static bool find_plan(Scheduler *scheduler, StagePlan *plan, Staging *staging, Group *second)
{
    Group *first = staging->producer;
    if (first->form == FORM_NESTED) {
        staging->has_plan = nested_plan_joining(scheduler, plan, first, second);
        bool joins_epilogue = false;
        FOR_EACH (member, &second->members)
            joins_epilogue |= lanes_have_work(plan, *member);
        staging->producer = joins_epilogue ? first : first->parts.items[1];
        return staging->has_plan;
    }
    if (first->is_reduction && second->is_reduction)
        staging->has_plan = nested_plan(scheduler, plan, first, second);
    else if (first->is_reduction || second->form == FORM_LANES)
        return plan_lanes(scheduler, plan, staging, second);
    return true;
}

Ruling stages_check(Scheduler *scheduler, Staging *staging, Group *second)
{
    if (!scheduler->config->triton_nested_reduction || second->on_cpu)
        return ruling_allow();
    StagePlan plan = {0};
    bool holds = find_plan(scheduler, &plan, staging, second);
    if (holds && !(staging->has_plan && plan.needs_whole_row))
        holds = can_loop_again(scheduler, staging->producer) && can_loop_again(scheduler, second);
    holds = holds && (!staging->has_plan || prove(scheduler, &plan, staging, second));
    stage_plan_free(&plan);
    return ruling_require(holds, REFUSAL_NESTED_STAGES);
}
