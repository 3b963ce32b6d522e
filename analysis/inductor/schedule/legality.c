/* Whether a consumer can run in its producer's loops: each element that it reads must have been
 * written by the same iteration, and all else that it needs must be ready before the producer. */
#include "analysis/inductor/schedule/internal.h"

/* The read may have more loops inside the write's, as a broadcast has. */
static bool steps_with(Dep read, Dep write)
{
    return deps_have_same_index(read, write) && read->sizes.count >= write->sizes.count &&
           size_list_same(size_list_slice(read->sizes, 0, write->sizes.count), write->sizes);
}

bool read_follows_write(Scheduler *scheduler, Dep read, Dep write)
{
    if (read->buffer != write->buffer || write->kind != DEPENDENCY_MEMORY)
        return false;
    /* Atomic additions to one buffer may come in any order. */
    if (read->kind != DEPENDENCY_MEMORY)
        return read->kind == DEPENDENCY_WHOLE && read->mode == write->mode &&
               write->mode != STORE_PLAIN;
    if (write->mode != STORE_PLAIN || dependency_is_indirect(read) || dependency_is_indirect(write))
        return false;
    return steps_with(read, write) ||
           (scheduler->config->loop_ordering_after_fusion &&
            read->sizes.count != write->sizes.count &&
            steps_with(dep_normal(scheduler, read), dep_normal(scheduler, write)));
}

static bool is_served(Scheduler *scheduler, Dep read, Dep write, const ServedReads *served)
{
    if (read_follows_write(scheduler, dep_renamed(scheduler, read), write))
        return true;
    for (int i = 0; served && i < served->count; i++) {
        if (served->items[i].read == read && served->items[i].write == write)
            return true;
    }
    return false;
}

int64_t followed_bytes(Scheduler *scheduler, const Group *first, const Group *second,
                       const ServedReads *served)
{
    int64_t bytes = 0;
    FOR_EACH (write, &first->now.writes) {
        for (int i = 0; i < second->now.reads.count && !deps_have(second->now.reads, *write); i++) {
            Dep read = second->now.reads.items[i];
            if (read->kind == DEPENDENCY_MEMORY && is_served(scheduler, read, *write, served)) {
                bytes += MAX(dep_bytes(read), dep_bytes(*write));
                break;
            }
        }
    }
    return bytes;
}

static int original_buffer(const Scheduler *scheduler, int buffer)
{
    int original = buffer_facts(scheduler, buffer)->original;
    return original < 0 ? buffer : original;
}

/* A write in place need not wait for a reader in its own kernel, if each iteration reads only the
 * element that it then overwrites. */
static bool wait_is_needless(const Scheduler *scheduler, Dep wait, const Group *reader,
                             const Group *writer)
{
    Dep write = deps_only_on(writer->now.writes, wait->mutating_buffer);
    if (!group_writes(scheduler, reader, wait->buffer) || !write ||
        write->kind != DEPENDENCY_MEMORY || dependency_is_indirect(write) ||
        !size_same(dep_numel(write), group_rows(buffer_facts(scheduler, write->buffer)->writer)))
        return false;
    int target = original_buffer(scheduler, write->buffer), readers = 0;
    bool has_lanes = reader->form == FORM_FOREACH;
    for (int i = 0; i < (has_lanes ? reader->parts.count : 1); i++) {
        bool reads_target = false;
        FOR_EACH (read, &(has_lanes ? reader->parts.items[i] : reader)->now.reads) {
            if (original_buffer(scheduler, (*read)->buffer) != target)
                continue;
            if ((*read)->kind != DEPENDENCY_MEMORY || !deps_have_same_index(*read, write) ||
                !size_list_same((*read)->sizes, write->sizes))
                return false;
            reads_target = true;
        }
        readers += reads_target;
    }
    return readers <= 1;
}

static bool is_met_within(Scheduler *scheduler, Dep dep, const Group *first, const Group *second,
                          const ServedReads *served)
{
    if (dep->kind == DEPENDENCY_WEAK)
        return wait_is_needless(scheduler, dep, first, second);
    int buffer = dep_renamed(scheduler, dep)->buffer;
    FOR_EACH (write, &first->now.writes) {
        if (dep_renamed(scheduler, *write)->buffer == buffer &&
            is_served(scheduler, dep, *write, served))
            return true;
    }
    return false;
}

Ruling check_dependencies(Scheduler *scheduler, const Group *first, const Group *second,
                          const ServedReads *served)
{
    Ruling ruling = ruling_allow();
    FOR_EACH (dep, &second->now.unmet) {
        int buffer = (*dep)->buffer;
        if (is_met_within(scheduler, *dep, first, second, served))
            continue;
        if (group_writes(scheduler, first, buffer))
            return (Ruling){true, REFUSAL_INDEX_MISMATCH, buffer};
        if (!ruling.is_refused &&
            group_precedes(first, buffer_facts(scheduler, buffer)->writer->owner))
            ruling = (Ruling){true, REFUSAL_BETWEEN, buffer};
    }
    return ruling;
}

static bool wait_is_implied(const Scheduler *scheduler, const Group *group, Dep wait)
{
    const Group *reader = buffer_facts(scheduler, wait->buffer)->writer->owner;
    FOR_EACH (dep, &group->now.unmet) {
        if ((*dep)->kind != DEPENDENCY_WEAK && group_writes(scheduler, reader, (*dep)->buffer))
            return reader == group || wait_is_needless(scheduler, wait, reader, group);
    }
    return reader == group;
}

static void prune_own_waits(Scheduler *scheduler, Group *group)
{
    DepBuilder implied = {0}, reads = {0};
    FOR_EACH (dep, &group->now.unmet) {
        if ((*dep)->kind == DEPENDENCY_WEAK && wait_is_implied(scheduler, group, *dep))
            vec_push(&implied, *dep);
    }
    if (!implied.count)
        return;
    deps_append(&reads, group->now.reads);
    group_set_reads(scheduler, group,
                    deps_finish(scheduler, &reads, (DepList){implied.items, implied.count}));
    vec_free(&implied);
}

void prune_waits(Scheduler *scheduler, Group *group)
{
    prune_own_waits(scheduler, group);
    for (int i = 0; group->form == FORM_FOREACH && i < group->parts.count; i++)
        prune_own_waits(scheduler, group->parts.items[i]);
}
