/* The line of groups. It stays in an order that could run all through a round, so whatever must
 * come between two groups stands between them, and a search for cycles looks no further. */
#include "analysis/inductor/schedule/internal.h"

static Group *group_needed_for(const Scheduler *scheduler, Dep dep)
{
    return buffer_facts(scheduler, dep->buffer)->writer->owner;
}

/* Inductor visits them by their buffers' names, as text: buf10 comes before buf9. */
static Group *next_unvisited_need(const Scheduler *scheduler, const Group *group, int64_t visited)
{
    Dep first = NULL;
    FOR_EACH (dep, &group->now.unmet) {
        if (group_needed_for(scheduler, *dep)->mark != visited &&
            (!first || strcmp(lowered_buffer(scheduler, (*dep)->buffer)->name,
                              lowered_buffer(scheduler, first->buffer)->name) < 0))
            first = *dep;
    }
    return first ? group_needed_for(scheduler, first) : NULL;
}

void line_sort(Scheduler *scheduler)
{
    __typeof__(scheduler->line) sorted = {0}, path = {0};
    int64_t visited = ++scheduler->stamp;
    FOR_EACH (start, &scheduler->line) {
        Group *next = *start && (*start)->mark != visited ? *start : NULL;
        while (next || path.count) {
            if (next) {
                next->mark = visited;
                vec_push(&path, next);
            } else {
                vec_last(&path)->place = sorted.count;
                vec_push(&sorted, vec_pop(&path));
            }
            next = path.count ? next_unvisited_need(scheduler, vec_last(&path), visited) : NULL;
        }
    }
    vec_free(&path);
    vec_free(&scheduler->line);
    scheduler->line = sorted;
}

/* Leaves the stamp on the later one, and on all between the two that it needs. */
bool line_has_between(Scheduler *scheduler, const Group *a, const Group *b)
{
    int low = MIN(a->place, b->place), high = MAX(a->place, b->place);
    int64_t needed = scheduler->line.items[high]->mark = ++scheduler->stamp;
    for (int place = high, pending = 1; pending; place--) {
        const Group *group = scheduler->line.items[place];
        if (!group || group->mark != needed)
            continue;
        pending--;
        FOR_EACH (dep, &group->now.unmet) {
            Group *need = group_needed_for(scheduler, *dep);
            if (need->place == low && place != high)
                return true;
            if (need->place > low && need->place < place && need->mark != needed) {
                need->mark = needed;
                pending++;
            }
        }
    }
    return false;
}

static void put(Scheduler *scheduler, int place, Group *group)
{
    scheduler->line.items[place] = group;
    group->place = place;
}

void line_replace(Scheduler *scheduler, const Group *a, const Group *b, Group *fused)
{
    int low = MIN(a->place, b->place), high = MAX(a->place, b->place), next = low;
    VEC(Group *) later = {0};
    line_has_between(scheduler, a, b);
    scheduler->line.items[low] = scheduler->line.items[high] = NULL;
    vec_push(&later, fused);
    for (int place = low + 1; place < high; place++) {
        Group *group = scheduler->line.items[place];
        scheduler->line.items[place] = NULL;
        if (group && group->mark == scheduler->stamp)
            put(scheduler, next++, group);
        else if (group)
            vec_push(&later, group);
    }
    FOR_EACH (group, &later)
        put(scheduler, next++, *group);
    FOR_EACH (member, &fused->members)
        (*member)->owner = fused;
    vec_free(&later);
}
