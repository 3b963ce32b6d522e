/* A foreach kernel has a lane for each tensor of its list. Fusion goes lane by lane. */
#include "analysis/inductor/schedule/internal.h"

typedef VEC(Group *) LaneBuilder;

static void close_kernel(Scheduler *scheduler, LaneBuilder *lanes)
{
    if (!lanes->count)
        return;
    Group *kernel = group_new(scheduler, FORM_FOREACH, (GroupSpan){lanes->items, lanes->count});
    kernel->takes_producers = true;
    FOR_EACH (lane, lanes) {
        (*lane)->owner = kernel;
        scheduler->line.items[(*lane)->place] = NULL;
    }
    vec_push(&scheduler->line, kernel);
    lanes->count = 0;
}

/* Lanes run side by side, so one that needs another starts a new kernel. */
static void gather_list(Scheduler *scheduler, const LaneBuilder *list)
{
    LaneBuilder lanes = {0};
    FOR_EACH (single, list) {
        FOR_EACH (dep, &(*single)->now.unmet) {
            const Group *writer = buffer_facts(scheduler, (*dep)->buffer)->writer;
            if (group_span_has((GroupSpan){lanes.items, lanes.count}, writer))
                close_kernel(scheduler, &lanes);
        }
        vec_push(&lanes, *single);
    }
    close_kernel(scheduler, &lanes);
    vec_free(&lanes);
}

void foreach_gather(Scheduler *scheduler)
{
    int count = scheduler->lowered->foreach_group_count;
    LaneBuilder *lists = NEW(LaneBuilder, count + 1);
    FOR_EACH (single, &scheduler->singles) {
        int list = single_operation(scheduler, *single)->foreach_group;
        if (list && (*single)->owner && (*single)->has_loops && !(*single)->on_cpu)
            vec_push(&lists[list - 1], *single);
    }
    for (int i = 0; i < count; i++) {
        gather_list(scheduler, &lists[i]);
        vec_free(&lists[i]);
    }
    free(lists);
    line_sort(scheduler);
}

/* The lane that writes the buffer; or -1. */
static int lane_writing(const Scheduler *scheduler, const Group *kernel, int buffer)
{
    for (int i = 0; group_writes(scheduler, kernel, buffer) && i < kernel->parts.count; i++) {
        if (group_writes(scheduler, kernel->parts.items[i], buffer))
            return i;
    }
    return -1;
}

/* The one lane whose results the consumer reads; or -1. */
static int lane_feeding(const Scheduler *scheduler, const Group *kernel, const Group *consumer)
{
    int found = -1;
    FOR_EACH (read, &consumer->now.reads) {
        int lane = lane_writing(scheduler, kernel, (*read)->buffer);
        if (lane >= 0 && found >= 0 && lane != found)
            return -1;
        found = MAX(found, lane);
    }
    return found;
}

/* The last lane to read the first of the producer's results that any reads; or -1. */
static int lane_fed_by(const Scheduler *scheduler, const Group *kernel, const Group *producer)
{
    for (int i = 0; kernel->takes_producers && i < producer->members.count; i++) {
        int buffer = single_buffer(scheduler, producer->members.items[i]);
        for (int lane = kernel->parts.count - 1; lane >= 0; lane--) {
            if (deps_last_on(kernel->parts.items[lane]->now.reads, buffer))
                return lane;
        }
    }
    return -1;
}

static Ruling check_lane_by_lane(Scheduler *scheduler, const Group *first, const Group *second)
{
    if (first->parts.count != second->parts.count)
        return ruling_refuse(REFUSAL_FOREACH_LENGTH);
    for (int i = 0; i < second->parts.count; i++) {
        FOR_EACH (dep, &second->parts.items[i]->now.unmet) {
            if (group_writes(scheduler, first, (*dep)->buffer) &&
                !group_writes(scheduler, first->parts.items[i], (*dep)->buffer))
                return (Ruling){true, REFUSAL_BETWEEN, (*dep)->buffer};
        }
    }
    Ruling ruling = ruling_allow();
    for (int i = 0; i < second->parts.count && !ruling.is_refused; i++)
        ruling =
            check_fusion(scheduler, first->parts.items[i], second->parts.items[i], CHECK_PLAIN);
    return ruling;
}

/* For a foreach kernel and a group that is none. */
static int lane_to_join(const Scheduler *scheduler, const Group *first, const Group *second)
{
    return first->form == FORM_FOREACH ? lane_feeding(scheduler, first, second)
                                       : lane_fed_by(scheduler, second, first);
}

Ruling foreach_check(Scheduler *scheduler, Group *first, Group *second)
{
    bool first_has_lanes = first->form == FORM_FOREACH;
    if (first_has_lanes && second->form == FORM_FOREACH)
        return check_lane_by_lane(scheduler, first, second);
    if ((first_has_lanes ? second : first)->is_reduction)
        return ruling_refuse(REFUSAL_FOREACH_REDUCTION);
    int lane = lane_to_join(scheduler, first, second);
    if (lane < 0)
        return ruling_refuse(REFUSAL_FOREACH_UNRELATED);
    return first_has_lanes ? check_fusion(scheduler, first->parts.items[lane], second, CHECK_PLAIN)
                           : check_fusion(scheduler, first, second->parts.items[lane], CHECK_PLAIN);
}

Group *foreach_fuse(Scheduler *scheduler, Group *first, Group *second)
{
    bool first_has_lanes = first->form == FORM_FOREACH;
    bool second_has_lanes = second->form == FORM_FOREACH;
    bool both = first_has_lanes && second_has_lanes;
    GroupSpan old = first_has_lanes ? first->parts : second->parts;
    int joined = both ? -1 : lane_to_join(scheduler, first, second);
    LaneBuilder lanes = {0};
    for (int i = 0; i < old.count; i++) {
        Group *lane = old.items[i];
        if (both || i == joined)
            lane = group_of_two(scheduler, FORM_PLAIN, first_has_lanes ? lane : first,
                                second_has_lanes ? second->parts.items[i] : second);
        vec_push(&lanes, lane);
    }
    Group *kernel = group_new(scheduler, FORM_FOREACH, (GroupSpan){lanes.items, lanes.count});
    kernel->takes_producers = both;
    vec_free(&lanes);
    return kernel;
}
