/* Makes a single of each operation, and works out who must wait for whom.
 *
 * A write in place gets a new buffer's name, by which later operations then read it. The writer
 * depends on the old contents, and waits (a weak dependency) for all who read them before. Aliases
 * share one list of users. */
#include "analysis/inductor/schedule/internal.h"

typedef struct {
    int operation;
    bool only_waits;
} BufferUser;

typedef struct {
    int parent; /* among its aliases, as a union-find */
    VEC(BufferUser) users;
    bool is_output;
} AliasClass;

typedef struct {
    Scheduler *scheduler;
    AliasClass *classes; /* by buffer */
    bool *is_dead;       /* by operation */
} Wiring;

static Size memory_span(const Tensor *layout)
{
    Size span = size_add(layout->offset, size_of(1));
    for (int i = 0; i < layout->rank; i++) {
        if (size_same(layout->sizes[i], size_of(0)))
            return size_of(0);
        span = size_add(span, size_mul(size_sub(layout->sizes[i], size_of(1)), layout->strides[i]));
    }
    return span;
}

static void describe_buffers(Scheduler *scheduler)
{
    Map keys = {0};
    FOR_EACH (buffer, &scheduler->lowered->buffers) {
        BufferFacts state = {size_of(1), .renamed = -1, .original = -1, .reuse_key = -1};
        const Tensor *layout = buffer->layout;
        if (layout) {
            state.numel = tensor_numel(layout);
            state.dtype = layout->dtype;
            state.span = memory_span(layout);
            int64_t key[] = {device_is_cpu(layout->device), layout->dtype, state.span.value,
                             state.span.expr ? state.span.expr->id : -1};
            MapEntry *entry = map_insert(&keys, key, sizeof key);
            entry->number = entry->number ? entry->number : scheduler->buffers.count + 1;
            state.reuse_key = (int)entry->number - 1;
        }
        vec_push(&scheduler->buffers, state);
    }
    map_free(&keys);
}

static DepList whole_buffers(Scheduler *scheduler, const IdList *buffers)
{
    DepBuilder deps = {0};
    FOR_EACH (buffer, buffers)
        vec_push(&deps, dep_intern(scheduler, (Dependency){DEPENDENCY_WHOLE, *buffer}, false));
    return deps_finish(scheduler, &deps, (DepList){0});
}

static void add_single(Scheduler *scheduler, const LoweredOperation *operation)
{
    Group *single = ARENA_NEW(&scheduler->arena, Group, 1);
    *single = (Group){scheduler->group_count++,
                      scheduler->singles.count,
                      .members = group_span_of(scheduler, &single, 1),
                      .leader = single,
                      .owner = single,
                      .has_loops = operation_is_loops(operation),
                      .on_cpu = device_is_cpu(operation->device),
                      .is_split_scan = operation->is_split_scan};
    single->is_reduction = single->has_loops && operation->kind >= OPERATION_REDUCTION;
    vec_push(&scheduler->singles, single);
    FOR_EACH (output, &operation->outputs)
        buffer_facts(scheduler, *output)->writer = single;
}

static void find_accesses(Scheduler *scheduler, Group *single)
{
    const LoweredOperation *operation = single_operation(scheduler, single);
    if (!single->has_loops) {
        single->now.reads = whole_buffers(scheduler, &operation->inputs);
        single->now.writes = whole_buffers(scheduler, &operation->outputs);
        return;
    }
    LoopOrdering how = {.merges = single->on_cpu || !scheduler->config->loop_ordering_after_fusion};
    group_set_body(scheduler, single,
                   body_order_loops(scheduler->scope, &operation->loops.body, how), how.merges);
}

static AliasClass *class_of(const Wiring *wiring, int buffer)
{
    AliasClass *classes = wiring->classes;
    while (classes[buffer].parent != buffer)
        buffer = classes[buffer].parent = classes[classes[buffer].parent].parent;
    return &classes[buffer];
}

static void join_aliases(const Wiring *wiring)
{
    const LoweredGraph *lowered = wiring->scheduler->lowered;
    for (int i = 0; i < lowered->buffers.count; i++)
        wiring->classes[i].parent = i;
    for (int i = 0; i < lowered->buffers.count; i++) {
        const LoweredBuffer *buffer = &lowered->buffers.items[i];
        /* A call that writes to several of its arguments does not make them one. */
        if (buffer->layout_kind == LAYOUT_NONE && buffer->aliases.count > 1)
            continue;
        FOR_EACH (alias, &buffer->aliases)
            class_of(wiring, i)->parent = class_of(wiring, *alias)->parent;
    }
}

static int latest_name(const Scheduler *scheduler, int buffer)
{
    while (buffer_facts(scheduler, buffer)->renamed >= 0)
        buffer = buffer_facts(scheduler, buffer)->renamed;
    return buffer;
}

static void add_user(const Wiring *wiring, int buffer, const Group *user, bool only_waits)
{
    AliasClass *class = class_of(wiring, latest_name(wiring->scheduler, buffer));
    if (class->users.count && vec_last(&class->users).operation == user->operation)
        vec_last(&class->users).only_waits &= only_waits;
    else
        vec_push(&class->users, (BufferUser){user->operation, only_waits});
}

static void add_wait(const Wiring *wiring, Group *single, DepBuilder *reads, Dependency wait)
{
    wait.kind = DEPENDENCY_WEAK;
    vec_push(reads, dep_intern(wiring->scheduler, wait, false));
    add_user(wiring, wait.buffer, single, true);
}

static bool aliases(const LoweredBuffer *buffer, int other)
{
    FOR_EACH (alias, &buffer->aliases) {
        if (*alias == other)
            return true;
    }
    return false;
}

/* `output` of the single overwrites `target`. */
static void order_write(const Wiring *wiring, Group *single, DepBuilder *reads, int output,
                        int target)
{
    Scheduler *scheduler = wiring->scheduler;
    DepList writes = single->now.writes;
    Dependency old = {DEPENDENCY_WHOLE, target,
                      .mode = writes.count == 1 ? writes.items[0]->mode : STORE_PLAIN};
    vec_push(reads, dep_intern(scheduler, old, false));
    add_user(wiring, target, single, false);
    const AliasClass *class = class_of(wiring, target);
    for (int i = 0; i < class->users.count; i++) {
        int user = class->users.items[i].operation;
        if (user == single->operation)
            continue;
        FOR_EACH (result, &scheduler->lowered->operations.items[user].outputs)
            add_wait(wiring, single, reads,
                     (Dependency){.buffer = latest_name(scheduler, *result),
                                  .mutating_buffer = output,
                                  .is_fake = !aliases(lowered_buffer(scheduler, *result), target)});
    }
}

static void record_write(Scheduler *scheduler, int output, int target)
{
    BufferFacts *old = buffer_facts(scheduler, target);
    int latest = latest_name(scheduler, target);
    if (latest == output)
        return;
    buffer_facts(scheduler, latest)->renamed = old->renamed = output;
    buffer_facts(scheduler, output)->original = old->original < 0 ? target : old->original;
}

static void wire(const Wiring *wiring, Group *single)
{
    Scheduler *scheduler = wiring->scheduler;
    const LoweredOperation *operation = single_operation(scheduler, single);
    DepBuilder reads = {0};
    deps_append(&reads, single->now.reads);
    FOR_EACH (output, &operation->outputs) {
        FOR_EACH (target, &lowered_buffer(scheduler, *output)->mutates)
            order_write(wiring, single, &reads, *output, latest_name(scheduler, *target));
    }
    FOR_EACH (buffer, &operation->waits_for)
        add_wait(wiring, single, &reads,
                 (Dependency){.buffer = *buffer, .mutating_buffer = -1, .is_fake = true});
    FOR_EACH (read, &reads) {
        if ((*read)->kind != DEPENDENCY_WEAK)
            add_user(wiring, (*read)->buffer, single, false);
        Dep renamed = dep_renamed(scheduler, *read);
        if (renamed != *read) {
            vec_push(&single->renames, (*read)->buffer);
            vec_push(&single->renames, renamed->buffer);
        }
        *read = renamed;
    }
    group_set_reads(scheduler, single, deps_finish(scheduler, &reads, (DepList){0}));
    FOR_EACH (output, &operation->outputs) {
        FOR_EACH (target, &lowered_buffer(scheduler, *output)->mutates)
            record_write(scheduler, *output, *target);
    }
}

/* The caller sees the results, and the inputs that were written to. */
static void mark_outputs(const Wiring *wiring)
{
    const Scheduler *scheduler = wiring->scheduler;
    for (int i = 0; i < scheduler->buffers.count; i++) {
        const BufferFacts *state = buffer_facts(scheduler, i);
        if (lowered_buffer(scheduler, i)->is_output || (!state->writer && state->renamed >= 0))
            class_of(wiring, latest_name(scheduler, i))->is_output = true;
    }
}

static bool is_needed(const Wiring *wiring, const LoweredOperation *operation)
{
    FOR_EACH (output, &operation->outputs) {
        const AliasClass *class = class_of(wiring, *output);
        FOR_EACH (user, &class->users) {
            if (!user->only_waits && !wiring->is_dead[user->operation])
                return true;
        }
        if (class->is_output)
            return true;
    }
    return operation->has_side_effects;
}

/* A dead operation stays among the users of what it read only through an alias. */
static void list_users(const Wiring *wiring, int buffer)
{
    const Scheduler *scheduler = wiring->scheduler;
    const AliasClass *class = class_of(wiring, buffer);
    BufferFacts *state = buffer_facts(scheduler, buffer);
    state->user_count = state->is_output = class->is_output;
    FOR_EACH (user, &class->users) {
        if (wiring->is_dead[user->operation] &&
            deps_last_on(scheduler->singles.items[user->operation]->now.reads, buffer))
            continue;
        state->user_count++;
        if (!user->only_waits)
            vec_push(&state->users, user->operation);
    }
}

static void drop_dead(const Wiring *wiring)
{
    Scheduler *scheduler = wiring->scheduler;
    for (int i = scheduler->line.count - 1; i >= 0; i--) {
        Group *single = scheduler->line.items[i];
        if (is_needed(wiring, single_operation(scheduler, single)))
            continue;
        wiring->is_dead[single->operation] = true;
        scheduler->line.items[i] = single->owner = NULL;
    }
    for (int i = 0; i < scheduler->buffers.count; i++)
        list_users(wiring, i);
    FOR_EACH (single, &scheduler->singles) {
        DepBuilder reads = {0};
        FOR_EACH (read, &(*single)->now.reads) {
            const Group *writer = buffer_facts(scheduler, (*read)->buffer)->writer;
            if (!writer || writer->owner)
                vec_push(&reads, *read);
        }
        group_set_reads(scheduler, *single, deps_finish(scheduler, &reads, (DepList){0}));
    }
    line_sort(scheduler);
}

static void find_ancestors(Scheduler *scheduler, Group *single)
{
    AncestryBuilder ancestors = {&scheduler->arena};
    single->first_order = single->last_order = single->place;
    FOR_EACH (dep, &single->now.unmet) {
        const Group *writer = buffer_facts(scheduler, (*dep)->buffer)->writer;
        if (writer != single) {
            ancestry_add_all(&ancestors, writer->ancestors);
            ancestry_add(&ancestors, writer->place);
        }
    }
    single->ancestors = ancestry_finish(&ancestors);
}

void singles_build(Scheduler *scheduler)
{
    const LoweredGraph *lowered = scheduler->lowered;
    Wiring wiring = {scheduler, NEW(AliasClass, lowered->buffers.count + 1),
                     NEW(bool, lowered->operations.count + 1)};
    describe_buffers(scheduler);
    FOR_EACH (operation, &lowered->operations)
        add_single(scheduler, operation);
    join_aliases(&wiring);
    FOR_EACH (single, &scheduler->singles) {
        find_accesses(scheduler, *single);
        wire(&wiring, *single);
        vec_push(&scheduler->line, *single);
    }
    mark_outputs(&wiring);
    line_sort(scheduler);
    drop_dead(&wiring);
    FOR_EACH (single, &scheduler->line)
        find_ancestors(scheduler, *single);
    scheduler->journal.count = 0;
    for (int i = 0; i < lowered->buffers.count; i++)
        vec_free(&wiring.classes[i].users);
    free(wiring.classes);
    free(wiring.is_dead);
}
