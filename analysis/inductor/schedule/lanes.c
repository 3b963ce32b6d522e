/* Pointwise work after a reduction that takes one lane of its rows: the even elements, say. The
 * kernel holds the row already, so it splits that instead of loading it again. */
#include "analysis/inductor/schedule/stages.h"

enum {
    WIDEST_LANE_ROW = 128,
    WIDEST_OUTER_BLOCK = 64, /* row that stays in one block, unless its loads are contiguous */
};

typedef VEC(Group *) SingleBuilder;

bool lanes_find_rate(Size elements, Size whole, int *factor, int *lanes)
{
    static const int rates[][2] = {{2, 1}, {4, 1}, {4, 3}};
    for (int i = 0; i < COUNT_OF(rates) && size_hint(elements); i++) {
        *factor = rates[i][0];
        *lanes = rates[i][1];
        if (size_same(size_mul(elements, size_of(*factor)), size_mul(whole, size_of(*lanes))))
            return true;
    }
    return false;
}

bool lanes_add_work(StagePlan *plan, Group *single, int factor, int lanes)
{
    if (plan->epilogue.count && (factor != plan->factor || lanes < vec_last(&plan->epilogue).lanes))
        return false;
    plan->factor = factor;
    vec_push(&plan->epilogue, (LaneWork){single, lanes});
    return true;
}

static const LaneWork *find_work(const StagePlan *plan, const Group *single)
{
    FOR_EACH (work, &plan->epilogue) {
        if (work->single == single)
            return work;
    }
    return NULL;
}

bool lanes_have_work(const StagePlan *plan, const Group *single)
{
    return find_work(plan, single);
}

static bool index_in_rows(Scheduler *scheduler, Dep dep, Size rows, Size width, Size *index)
{
    *index = dep->index;
    return dep->sizes.count
               ? index_along_axes(scheduler->scope, index_without_identities(dep->index),
                                  dep->sizes, (SizeList){(Size[]){rows, width}, 2}, index)
               : !dependency_is_indirect(dep);
}

/* Whether the read takes one fixed lane of what the source goes through. */
static bool picks_lane(Scheduler *scheduler, const StagePlan *plan, Dep read, Dep source)
{
    Size factor = size_of(plan->factor), width = index_floor_div(plan->width, factor), part, whole;
    if (!size_known_multiple(plan->width, factor) ||
        !index_in_rows(scheduler, read, plan->rows, width, &part) ||
        !index_in_rows(scheduler, source, plan->rows, plan->width, &whole))
        return false;
    Size lane = size_of(size_compute(EXPR_MOD, size_hint(part), plan->factor));
    Size step = size_is_one(width) ? size_of(0) : index_variable(scheduler->scope, 1);
    Size at[] = {index_variable(scheduler->scope, 0), size_add(size_mul(step, factor), lane)};
    return size_known_multiple(size_sub(part, lane), factor) &&
           size_same(part, index_substitute(whole, (SizeList){at, 2}));
}

/* Alone, a reduction offers only what it loads itself, and what is written at its full size. */
static bool is_offered(const StagePlan *plan, const Group *single, Dep dep, bool is_write)
{
    if (plan->inner || !is_write)
        return plan->inner || single->is_reduction;
    return size_same(size_list_product(dep->sizes), size_mul(plan->rows, plan->width));
}

/* Links a read to every access that the earlier stages make to its buffer, if they offer it. */
static bool link_lane(Scheduler *scheduler, StagePlan *plan, GroupSpan singles, Dep read)
{
    int before = plan->links.count;
    bool offered = false, written = false;
    FOR_EACH (single, &singles) {
        for (int side = 0; side < 2 && !lanes_have_work(plan, *single); side++) {
            FOR_EACH (dep, side ? &(*single)->now.writes : &(*single)->now.reads) {
                if ((*dep)->buffer != read->buffer || (*dep)->kind != DEPENDENCY_MEMORY)
                    continue;
                offered |= is_offered(plan, *single, *dep, side);
                written |= side;
                vec_push(&plan->links, (StageLink){*dep, read, true});
            }
        }
    }
    if (!offered)
        plan->links.count = before;
    for (int i = before; i < plan->links.count; i++) {
        plan->links.items[i].is_written = written;
        if (!picks_lane(scheduler, plan, read, plan->links.items[i].source))
            return false;
    }
    return true;
}

static bool link_read(Scheduler *scheduler, StagePlan *plan, GroupSpan singles, GroupSpan summaries,
                      const LaneWork *work, Dep read)
{
    const Group *writer = buffer_facts(scheduler, read->buffer)->writer;
    const LaneWork *earlier = find_work(plan, writer);
    if (!earlier && !group_span_has(summaries, writer))
        return read->kind != DEPENDENCY_MEMORY || link_lane(scheduler, plan, singles, read);
    Dep write = deps_only_on(writer->now.writes, read->buffer);
    if (read->kind != DEPENDENCY_MEMORY || !write || (earlier && earlier >= work))
        return false;
    vec_push(&plan->links, (StageLink){write, read, .is_written = true});
    return earlier && earlier->lanes == work->lanes
               ? dep_normal(scheduler, read) == dep_normal(scheduler, write)
               : dependency_same_access(read, write);
}

bool lanes_link(Scheduler *scheduler, StagePlan *plan, GroupSpan singles, GroupSpan summaries)
{
    FOR_EACH (single, &singles) {
        const LaneWork *work = find_work(plan, *single);
        FOR_EACH (read, &(*single)->now.reads) {
            if (work ? !link_read(scheduler, plan, singles, summaries, work, *read)
                     : lanes_have_work(plan, buffer_facts(scheduler, (*read)->buffer)->writer))
                return false;
        }
    }
    FOR_EACH (link, &plan->links) {
        if (link->picks_lane)
            return true;
    }
    return false;
}

static bool touches(const Group *single, int buffer)
{
    return deps_last_on(single->now.reads, buffer) || deps_last_on(single->now.writes, buffer);
}

bool writes_can_move(const Scheduler *scheduler, GroupSpan movers, GroupSpan singles)
{
    FOR_EACH (mover, &movers) {
        int own = single_buffer(scheduler, *mover);
        if (lowered_buffer(scheduler, own)->aliases.count)
            return false;
        FOR_EACH (target, &lowered_buffer(scheduler, own)->mutates) {
            FOR_EACH (other, &singles) {
                if (*other != *mover && (touches(*other, *target) || touches(*other, own)))
                    return false;
            }
        }
    }
    return true;
}

/* Finds the work that is a fraction of the rows' size. With a `whole_factor`, work that has one
 * element a row counts too. False if there is none, or if some single fits nowhere. */
static bool find_epilogue(StagePlan *plan, GroupSpan singles, int whole_factor)
{
    Size shape[] = {plan->rows, plan->width};
    plan->epilogue.count = 0;
    FOR_EACH (item, &singles) {
        Group *single = *item;
        int factor, lanes;
        bool fits;
        if (single->is_reduction) {
            fits = size_same(group_rows(single), plan->rows) &&
                   size_same(group_row_width(single), plan->width);
        } else if (size_same(group_rows(single), plan->rows)) {
            fits = !whole_factor || lanes_add_work(plan, single, whole_factor, 1);
        } else if (lanes_find_rate(group_rows(single), size_mul(shape[0], shape[1]), &factor,
                                   &lanes)) {
            Size width = size_mul(index_floor_div(plan->width, size_of(factor)), size_of(lanes));
            fits = single_fits(single, (SizeList){(Size[]){plan->rows, width}, 2}) &&
                   lanes_add_work(plan, single, factor, lanes);
        } else {
            fits = single_fits(single, (SizeList){shape, 2});
        }
        if (!fits)
            return false;
    }
    return plan->epilogue.count;
}

/* The one reduction, if its rows are so short that any element of one can be picked; else NULL. */
static const Group *short_reduction(const Scheduler *scheduler, const StagePlan *plan,
                                    GroupSpan singles)
{
    int64_t width = plan->width.value;
    const Group *found = NULL;
    if (!scheduler->config->triton_persistent_reductions || plan->width.expr || width < 2 ||
        width > WIDEST_LANE_ROW || (width & (width - 1)) || size_is_one(plan->rows) ||
        (plan->rows.expr && plan->rows.expr->op == EXPR_FLOOR_DIV))
        return NULL;
    FOR_EACH (single, &singles) {
        const LoweredBuffer *buffer = lowered_buffer(scheduler, single_buffer(scheduler, *single));
        if (buffer->mutates.count || (found && (*single)->is_reduction))
            return NULL;
        found = (*single)->is_reduction ? *single : found;
    }
    return found;
}

/* Lanes would spoil its chance to be nested in an earlier reduction. */
static bool may_be_nested(const Scheduler *scheduler, const Group *reduction)
{
    for (int i = reduction->operation - 1; i >= 0; i--) {
        const Group *other = scheduler->singles.items[i];
        if (other->owner && other->is_reduction && !other->on_cpu &&
            group_precedes(other, reduction) &&
            !size_same(group_row_width(other), group_row_width(reduction)) &&
            size_same(group_elements(other), group_elements(reduction)))
            return true;
    }
    return false;
}

static bool is_full_pointwise(const StagePlan *plan, const Group *single)
{
    return !single->is_reduction &&
           single_fits(single, (SizeList){(Size[]){plan->rows, plan->width}, 2});
}

/* A kernel that loops over its rows computes the sources of lanes in its last loop, along with the
 * full-sized work that they use or feed. So no reduction may need any of that. */
static bool sources_can_come_last(const Scheduler *scheduler, const StagePlan *plan,
                                  GroupSpan singles)
{
    SingleBuilder last = {0};
    FOR_EACH (link, &plan->links) {
        if (link->picks_lane && link->is_written)
            vec_push(&last, buffer_facts(scheduler, link->source->buffer)->writer);
    }
    bool can = true;
    for (int i = 0; can && i < last.count; i++) {
        const Group *late = last.items[i];
        can = is_full_pointwise(plan, late);
        FOR_EACH (other, &singles) {
            bool feeds = is_full_pointwise(plan, *other) &&
                         deps_last_on(late->now.reads, single_buffer(scheduler, *other));
            if ((feeds || group_precedes(late, *other)) && !lanes_have_work(plan, *other) &&
                !group_span_has((GroupSpan){last.items, last.count}, *other))
                vec_push(&last, *other);
        }
    }
    vec_free(&last);
    return can;
}

bool lanes_plan(Scheduler *scheduler, StagePlan *plan, GroupSpan singles, bool *has_lanes)
{
    *has_lanes = find_epilogue(plan, singles, 0);
    const Group *reduction = *has_lanes ? NULL : short_reduction(scheduler, plan, singles);
    plan->needs_whole_row = reduction;
    if (*has_lanes ? !writes_can_move(scheduler, singles, singles)
                   : !reduction || !find_epilogue(plan, singles, (int)plan->width.value))
        return false;
    SingleBuilder summaries = {0};
    FOR_EACH (single, &singles) {
        if (size_same(group_rows(*single), plan->rows) && !lanes_have_work(plan, *single))
            vec_push(&summaries, *single);
    }
    bool is_linked =
        lanes_link(scheduler, plan, singles, (GroupSpan){summaries.items, summaries.count});
    vec_free(&summaries);
    return is_linked && (reduction ? !may_be_nested(scheduler, reduction)
                                   : sources_can_come_last(scheduler, plan, singles));
}

static bool all_accesses(const Group *single, bool (*holds)(Dep dep))
{
    for (int side = 0; side < 2; side++) {
        FOR_EACH (dep, side ? &single->now.writes : &single->now.reads) {
            if (!holds(*dep))
                return false;
        }
    }
    return true;
}

bool reduces_inner_axis(const Scheduler *scheduler, const Group *single)
{
    return single_operation(scheduler, single)->hint == HINT_INNER ||
           all_accesses(single, dependency_is_contiguous);
}

static bool ends_in_unit_stride(Dep dep)
{
    return dep->kind != DEPENDENCY_MEMORY || dependency_ends_in_unit_stride(dep);
}

static bool row_fits_a_block(const Scheduler *scheduler, const StagePlan *plan, GroupSpan singles)
{
    bool is_contiguous = true;
    FOR_EACH (single, &singles) {
        if ((*single)->is_reduction)
            is_contiguous &= reduces_inner_axis(scheduler, *single);
        else if (is_full_pointwise(plan, *single))
            is_contiguous &= all_accesses(*single, ends_in_unit_stride);
    }
    return is_contiguous || plan->width.value <= WIDEST_OUTER_BLOCK;
}

/* `joining`, if not NULL, must be wholly in the epilogue. */
static bool can_generate(Scheduler *scheduler, GroupSpan singles, const Group *joining)
{
    const Group *reduction = NULL;
    FOR_EACH (single, &singles)
        reduction = !reduction && (*single)->is_reduction ? *single : reduction;
    if (!scheduler->config->triton_nested_reduction || !reduction)
        return false;
    StagePlan plan = {group_rows(reduction), group_row_width(reduction)};
    bool has_lanes, can = lanes_plan(scheduler, &plan, singles, &has_lanes) &&
                          (!plan.needs_whole_row || row_fits_a_block(scheduler, &plan, singles));
    for (int i = 0; joining && i < joining->members.count; i++)
        can &= lanes_have_work(&plan, joining->members.items[i]);
    stage_plan_free(&plan);
    return can;
}

bool lanes_apply(Scheduler *scheduler, GroupSpan singles)
{
    return can_generate(scheduler, singles, NULL);
}

bool lanes_take(Scheduler *scheduler, const Group *reduction, const Group *pointwise)
{
    return can_generate(scheduler,
                        group_span_join(scheduler, reduction->members, pointwise->members),
                        reduction->form == FORM_LANES ? NULL : pointwise);
}
