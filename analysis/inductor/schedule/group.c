#include "analysis/inductor/schedule/internal.h"

GroupSpan group_span_of(Scheduler *scheduler, Group *const *items, int count)
{
    return group_span_join(scheduler, (GroupSpan){items, count}, (GroupSpan){0});
}

GroupSpan group_span_join(Scheduler *scheduler, GroupSpan first, GroupSpan second)
{
    Group **items = ARENA_NEW(&scheduler->arena, Group *, first.count + second.count);
    for (int i = 0; i < first.count + second.count; i++)
        items[i] = i < first.count ? first.items[i] : second.items[i - first.count];
    return (GroupSpan){items, first.count + second.count};
}

bool group_span_has(GroupSpan list, const Group *group)
{
    FOR_EACH (item, &list) {
        if (*item == group)
            return true;
    }
    return false;
}

bool group_contains(const Group *group, const Group *single)
{
    if (group->members.items[0]->owner == group)
        return single->owner == group;
    return group_span_has(group->members, single);
}

bool group_writes(const Scheduler *scheduler, const Group *group, int buffer)
{
    const Group *writer = buffer_facts(scheduler, buffer)->writer;
    return writer && group_contains(group, writer);
}

bool group_precedes(const Group *earlier, const Group *later)
{
    if (earlier->first_order >= later->last_order)
        return false;
    FOR_EACH (member, &earlier->members) {
        if (ancestry_has(later->ancestors, (*member)->first_order))
            return true;
    }
    return false;
}

bool buffer_stays_within(const Scheduler *scheduler, int buffer, GroupSpan members)
{
    const BufferFacts *state = buffer_facts(scheduler, buffer);
    if (!group_span_has(members, state->writer) || state->is_output || state->renamed >= 0 ||
        state->original >= 0)
        return false;
    FOR_EACH (user, &state->users) {
        if (!group_span_has(members, scheduler->singles.items[*user]))
            return false;
    }
    return true;
}

static void merge_dependencies(Scheduler *scheduler, Group *group)
{
    GroupSpan pieces = group->form == FORM_FOREACH ? group->parts : group->members;
    DepBuilder reads = {0}, writes = {0}, unmet = {0};
    int64_t inside = ++scheduler->stamp;
    FOR_EACH (member, &group->members)
        (*member)->mark = inside;
    FOR_EACH (piece, &pieces) {
        deps_append(&reads, (*piece)->now.reads);
        deps_append(&writes, (*piece)->now.writes);
        FOR_EACH (dep, &(*piece)->now.unmet) {
            if (buffer_facts(scheduler, (*dep)->buffer)->writer->mark != inside)
                vec_push(&unmet, *dep);
        }
    }
    group->now = (GroupLoops){.writes = deps_finish(scheduler, &writes, (DepList){0})};
    group->now.reads = deps_finish(scheduler, &reads, group->now.writes);
    group->now.unmet = deps_finish(scheduler, &unmet, (DepList){0});
}

Group *group_new(Scheduler *scheduler, KernelForm form, GroupSpan pieces)
{
    Group *group = ARENA_NEW(&scheduler->arena, Group, 1), *first = pieces.items[0];
    *group = (Group){scheduler->group_count++,
                     first->operation,
                     form,
                     .leader = first->members.items[0],
                     .first_order = first->first_order,
                     .has_loops = true,
                     .on_cpu = first->on_cpu};
    AncestryBuilder ancestors = {&scheduler->arena};
    VEC(Group *) members = {0};
    FOR_EACH (piece, &pieces) {
        if ((*piece)->is_reduction && !group->is_reduction)
            group->leader = (*piece)->leader;
        group->is_reduction |= (*piece)->is_reduction;
        group->is_split_scan |= (*piece)->is_split_scan;
        group->first_order = MIN(group->first_order, (*piece)->first_order);
        group->last_order = MAX(group->last_order, (*piece)->last_order);
        ancestry_add_all(&ancestors, (*piece)->ancestors);
        FOR_EACH (member, &(*piece)->members)
            vec_push(&members, *member);
    }
    group->ancestors = ancestry_finish(&ancestors);
    group->members = group_span_of(scheduler, members.items, members.count);
    if (form != FORM_PLAIN)
        group->parts = group_span_of(scheduler, pieces.items, pieces.count);
    merge_dependencies(scheduler, group);
    vec_free(&members);
    return group;
}

Group *group_of_two(Scheduler *scheduler, KernelForm form, Group *first, Group *second)
{
    return group_new(scheduler, form, (GroupSpan){(Group *[]){first, second}, 2});
}

void group_set_reads(Scheduler *scheduler, Group *group, DepList reads)
{
    Dep *unmet = ARENA_NEW(&scheduler->arena, Dep, reads.count);
    int count = 0;
    FOR_EACH (read, &reads) {
        if (buffer_facts(scheduler, (*read)->buffer)->writer)
            unmet[count++] = *read;
    }
    group->now.reads = reads;
    group->now.unmet = (DepList){unmet, count};
}

static DepList intern_all(Scheduler *scheduler, const Group *single, const DependencySet *set,
                          bool are_merged)
{
    DepBuilder deps = {0};
    FOR_EACH (dependency, set) {
        Dependency renamed = *dependency;
        for (int i = 0; i < single->renames.count; i += 2) {
            if (single->renames.items[i] == dependency->buffer)
                renamed.buffer = single->renames.items[i + 1];
        }
        vec_push(&deps, dep_intern(scheduler, renamed, are_merged));
    }
    return deps_finish(scheduler, &deps, (DepList){0});
}

void single_accesses(Scheduler *scheduler, const Group *single, bool normalizes, DepList *reads,
                     DepList *writes)
{
    ReadWrites found = body_read_writes(scheduler->scope, &single->now.body, normalizes);
    *reads = intern_all(scheduler, single, &found.reads, normalizes);
    *writes = intern_all(scheduler, single, &found.writes, normalizes);
    read_writes_free(&found);
}

void group_set_body(Scheduler *scheduler, Group *single, LoopBody body, bool normalizes)
{
    DepList old_reads = single->now.reads, loads;
    vec_push(&scheduler->journal, (SavedLoops){single, single->now});
    single->now = (GroupLoops){body, size_list_product(body_iteration_sizes(&body)),
                               size_list_product(body_reduction_sizes(&body)),
                               .is_rearranged = single->now.writes.count};
    single_accesses(scheduler, single, normalizes, &loads, &single->now.writes);
    DepBuilder reads = {0};
    deps_append(&reads, loads);
    FOR_EACH (read, &old_reads) {
        if ((*read)->kind != DEPENDENCY_MEMORY)
            vec_push(&reads, *read);
    }
    group_set_reads(scheduler, single, deps_finish(scheduler, &reads, (DepList){0}));
}

void group_refresh(Scheduler *scheduler, Group *group)
{
    if (group_is_single(group))
        return;
    vec_push(&scheduler->journal, (SavedLoops){group, group->now});
    merge_dependencies(scheduler, group);
    group->now.is_rearranged = true;
}

void loops_undo(Scheduler *scheduler, int mark)
{
    while (scheduler->journal.count > mark) {
        SavedLoops saved = vec_pop(&scheduler->journal);
        saved.group->now = saved.loops;
    }
}
