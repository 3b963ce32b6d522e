/* The scheduler from end to end, and the kernels that its groups become. */
#include "analysis/inductor/schedule/internal.h"

ScheduledKind group_kind(const Scheduler *scheduler, const Group *group)
{
    OperationKind kind = single_operation(scheduler, group)->kind;
    if (group->has_loops)
        return group->is_reduction ? SCHEDULED_REDUCTION : SCHEDULED_POINTWISE;
    return kind == OPERATION_LIBRARY    ? SCHEDULED_LIBRARY
           : kind == OPERATION_FALLBACK ? SCHEDULED_FALLBACK
                                        : SCHEDULED_NOTHING;
}

static double whole_bytes(const Scheduler *scheduler, int buffer)
{
    const BufferFacts *state = buffer_facts(scheduler, buffer);
    return state->dtype ? (double)size_hint(state->numel) * dtype_size(state->dtype) : 0;
}

/* A gather or a scatter touches no more elements than its loops have iterations. */
static double moved_bytes(const Scheduler *scheduler, const Group *single, Dep dep)
{
    if (!single->has_loops || !dependency_is_indirect(dep))
        return (double)dep_bytes(dep);
    return fmin((double)dep_bytes(dep),
                (double)size_hint(group_elements(single)) *
                    dtype_size(buffer_facts(scheduler, dep->buffer)->dtype));
}

/* Each buffer counts once at most, however many ways it is read. */
static void add_loads(Scheduler *scheduler, const Group *group, ScheduledKernel *kernel,
                      double *bytes_by_buffer)
{
    int64_t listed = ++scheduler->stamp;
    Map seen = {0};
    FOR_EACH (member, &group->members) {
        FOR_EACH (read, &(*member)->now.reads) {
            int buffer = (*read)->buffer;
            if (!dep_is_load(*member, *read) || group_writes(scheduler, group, buffer) ||
                map_insert(&seen, (const void *)read, sizeof *read)->number++)
                continue;
            if (buffer_facts(scheduler, buffer)->mark != listed) {
                buffer_facts(scheduler, buffer)->mark = listed;
                bytes_by_buffer[buffer] = 0;
                vec_push(&kernel->loads, buffer);
            }
            bytes_by_buffer[buffer] += moved_bytes(scheduler, *member, *read);
        }
    }
    FOR_EACH (buffer, &kernel->loads)
        kernel->bytes_read += fmin(bytes_by_buffer[*buffer], whole_bytes(scheduler, *buffer));
    map_free(&seen);
}

/* For a tuple, its results that are picked; for a write in place, its target. */
static double call_result_bytes(const Scheduler *scheduler, int buffer)
{
    const LoweredBuffer *result = lowered_buffer(scheduler, buffer);
    double bytes = whole_bytes(scheduler, buffer);
    FOR_EACH (target, &result->mutates)
        bytes = fmax(bytes, whole_bytes(scheduler, *target));
    FOR_EACH (user, &buffer_facts(scheduler, buffer)->users) {
        const LoweredOperation *pick = &scheduler->lowered->operations.items[*user];
        if (result->layout_kind == LAYOUT_TUPLE && pick->kind == OPERATION_PICK)
            bytes += whole_bytes(scheduler, pick->outputs.items[0]);
    }
    return bytes;
}

static void add_stores(const Scheduler *scheduler, const Group *group, ScheduledKernel *kernel)
{
    FOR_EACH (member, &group->members) {
        FOR_EACH (write, &(*member)->now.writes) {
            int buffer = (*write)->buffer;
            if (group->has_loops && buffer_stays_within(scheduler, buffer, group->members))
                continue;
            vec_push(&kernel->stores, buffer);
            kernel->bytes_written += group->has_loops ? moved_bytes(scheduler, *member, *write)
                                                      : call_result_bytes(scheduler, buffer);
        }
    }
}

static void list_kernels(Scheduler *scheduler, KernelSchedule *schedule)
{
    double *bytes_by_buffer = NEW(double, scheduler->buffers.count + 1);
    FOR_EACH (single, &scheduler->singles) {
        const Group *owner = (*single)->owner;
        vec_push(&schedule->operations,
                 (ScheduledOperation){owner ? owner->place : -1, owner ? *single : NULL});
    }
    FOR_EACH (group, &scheduler->line) {
        ScheduledKernel kernel = {group_kind(scheduler, *group), (*group)->form};
        FOR_EACH (member, &(*group)->members)
            vec_push(&kernel.operations, (*member)->operation);
        add_loads(scheduler, *group, &kernel, bytes_by_buffer);
        add_stores(scheduler, *group, &kernel);
        if (kernel.kind == SCHEDULED_NOTHING)
            kernel.bytes_read = kernel.bytes_written = 0;
        vec_push(&schedule->kernels, kernel);
    }
    free(bytes_by_buffer);
}

/* From operations to kernels: one for each pair that is still apart, the last. */
static void settle_refusals(KernelSchedule *schedule)
{
    Map places = {0};
    int count = 0;
    FOR_EACH (item, &schedule->refusals) {
        ScheduleRefusal refusal = *item;
        refusal.first = schedule->operations.items[refusal.first].kernel;
        refusal.second = schedule->operations.items[refusal.second].kernel;
        if (refusal.first == refusal.second)
            continue;
        int key[] = {MIN(refusal.first, refusal.second), MAX(refusal.first, refusal.second)};
        MapEntry *entry = map_insert(&places, key, sizeof key);
        entry->number = entry->number ? entry->number : ++count;
        schedule->refusals.items[entry->number - 1] = refusal;
    }
    schedule->refusals.count = count;
    map_free(&places);
}

void kernel_schedule_build(KernelSchedule *schedule, LoweredGraph *lowered,
                           const Settings *settings)
{
    Scheduler *scheduler = NEW(Scheduler, 1);
    InductorConfig config = inductor_config(settings);
    scheduler->lowered = lowered;
    scheduler->scope = lowered->scope;
    scheduler->config = arena_copy(&scheduler->arena, &config, sizeof config);
    *schedule = (KernelSchedule){lowered, .scheduler = scheduler};
    singles_build(scheduler);
    foreach_gather(scheduler);
    rounds_run(scheduler, schedule);
    list_kernels(scheduler, schedule);
    settle_refusals(schedule);
    if (scheduler->guessed_launch_cost)
        vec_push(&schedule->notes,
                 "assumed that pointwise work stays out of a reduction where joining it would "
                 "scatter its accesses: on a real GPU, Inductor may accept that to save a launch, "
                 "as --set reindexing_weighs_launch=true does");
}

void kernel_schedule_free(KernelSchedule *schedule)
{
    Scheduler *scheduler = schedule->scheduler;
    if (!scheduler)
        return;
    FOR_EACH (kernel, &schedule->kernels) {
        vec_free(&kernel->operations);
        vec_free(&kernel->loads);
        vec_free(&kernel->stores);
    }
    FOR_EACH (round, &schedule->rounds) {
        vec_free(&round->fusions);
        vec_free(&round->operations);
        vec_free(&round->group_starts);
    }
    vec_free(&schedule->kernels);
    vec_free(&schedule->operations);
    vec_free(&schedule->rounds);
    vec_free(&schedule->refusals);
    vec_free(&schedule->notes);
    FOR_EACH (buffer, &scheduler->buffers)
        vec_free(&buffer->users);
    FOR_EACH (single, &scheduler->singles)
        vec_free(&(*single)->renames);
    vec_free(&scheduler->buffers);
    vec_free(&scheduler->singles);
    vec_free(&scheduler->line);
    vec_free(&scheduler->journal);
    map_free(&scheduler->interned);
    buffer_free(&scheduler->key);
    arena_free(&scheduler->arena);
    free(scheduler);
    schedule->scheduler = NULL;
}
