/* Interned dependencies, each with what is often asked of it, and lists of them. */
#include "analysis/inductor/schedule/group.h"

typedef struct {
    Dependency dependency;
    bool is_merged;
    Size numel;
    int64_t bytes, mark;
    Dep normal, by_stride; /* once they have been asked for */
} DepRecord;

static DepRecord *record_of(Dep dep)
{
    return (DepRecord *)dep;
}

static void append_size(Buffer *key, Size size)
{
    int64_t words[] = {size.value, size.expr ? size.expr->id : -1};
    buffer_append(key, words, sizeof words);
}

Dep dep_intern(Scheduler *scheduler, Dependency dependency, bool is_merged)
{
    bool is_memory = dependency.kind == DEPENDENCY_MEMORY;
    bool is_weak = dependency.kind == DEPENDENCY_WEAK;
    is_merged &= is_memory && dependency.sizes.count;
    int32_t head[] = {(int32_t)dependency.kind, dependency.buffer, (int32_t)dependency.mode,
                      is_weak ? dependency.mutating_buffer : 0,
                      is_weak ? dependency.is_fake : is_merged};
    Buffer *key = &scheduler->key;
    buffer_truncate(key, 0);
    buffer_append(key, head, sizeof head);
    for (int i = 0; is_memory && i <= dependency.sizes.count; i++)
        append_size(key, i ? dependency.sizes.items[i - 1] : dependency.index);
    MapEntry *entry = map_insert(&scheduler->interned, key->data, key->length);
    if (!entry->pointer) {
        const BufferFacts *buffer = buffer_facts(scheduler, dependency.buffer);
        Size numel = is_weak ? size_of(1) : dependency_numel(&dependency, buffer->numel);
        int width = is_weak ? 1 : buffer->dtype ? dtype_size(buffer->dtype) : 0;
        DepRecord *record = ARENA_NEW(&scheduler->arena, DepRecord, 1);
        *record = (DepRecord){dependency, is_merged, numel,
                              size_compute(EXPR_MUL, size_hint(numel), width)};
        entry->pointer = record;
    }
    return entry->pointer;
}

bool deps_have_same_index(Dep a, Dep b)
{
    return size_same(a->index, b->index) && record_of(a)->is_merged == record_of(b)->is_merged;
}

Dep dep_on(Scheduler *scheduler, Dep dep, int buffer)
{
    Dependency moved = *dep;
    moved.buffer = buffer;
    return buffer == dep->buffer ? dep : dep_intern(scheduler, moved, record_of(dep)->is_merged);
}

Dep dep_renamed(Scheduler *scheduler, Dep dep)
{
    int renamed = buffer_facts(scheduler, dep->buffer)->renamed;
    return renamed < 0 ? dep : dep_on(scheduler, dep, renamed);
}

Dep dep_normal(Scheduler *scheduler, Dep dep)
{
    DepRecord *record = record_of(dep);
    if (!record->normal)
        record->normal = dep_intern(scheduler, dependency_normalize(scheduler->scope, dep), true);
    return record->normal;
}

Dep dep_by_stride(Scheduler *scheduler, Dep dep)
{
    DepRecord *record = record_of(dep);
    if (!record->by_stride)
        record->by_stride =
            dep_intern(scheduler, dependency_normalize_by_stride(scheduler->scope, dep), true);
    return record->by_stride;
}

Size dep_numel(Dep dep)
{
    return record_of(dep)->numel;
}

int64_t dep_bytes(Dep dep)
{
    return record_of(dep)->bytes;
}

bool deps_are_alike(Scheduler *scheduler, Dep a, Dep b)
{
    if (a->kind != DEPENDENCY_MEMORY || b->kind != DEPENDENCY_MEMORY)
        return false;
    if (a->sizes.count == b->sizes.count)
        return a == b || dep_by_stride(scheduler, a) == dep_by_stride(scheduler, b);
    return dep_normal(scheduler, a) == dep_normal(scheduler, b);
}

int64_t deps_mark(Scheduler *scheduler, DepList first, DepList second)
{
    scheduler->stamp++;
    FOR_EACH (dep, &first)
        record_of(*dep)->mark = scheduler->stamp;
    FOR_EACH (dep, &second)
        record_of(*dep)->mark = scheduler->stamp;
    return scheduler->stamp;
}

bool dep_has_mark(Dep dep, int64_t mark)
{
    return record_of(dep)->mark == mark;
}

DepList deps_finish(Scheduler *scheduler, DepBuilder *builder, DepList except)
{
    int64_t mark = deps_mark(scheduler, except, (DepList){0});
    Dep *items = ARENA_NEW(&scheduler->arena, Dep, builder->count);
    int count = 0;
    FOR_EACH (dep, builder) {
        if (!dep_has_mark(*dep, mark))
            items[count++] = *dep;
        record_of(*dep)->mark = mark;
    }
    vec_free(builder);
    return (DepList){items, count};
}

void deps_append(DepBuilder *builder, DepList list)
{
    FOR_EACH (dep, &list)
        vec_push(builder, *dep);
}

DepList deps_join(Scheduler *scheduler, DepList first, DepList second)
{
    DepBuilder both = {0};
    deps_append(&both, first);
    deps_append(&both, second);
    return deps_finish(scheduler, &both, (DepList){0});
}

bool deps_have(DepList list, Dep dep)
{
    FOR_EACH (item, &list) {
        if (*item == dep)
            return true;
    }
    return false;
}

Dep deps_last_on(DepList list, int buffer)
{
    for (int i = list.count - 1; i >= 0; i--) {
        if (list.items[i]->buffer == buffer)
            return list.items[i];
    }
    return NULL;
}

Dep deps_only_on(DepList list, int buffer)
{
    FOR_EACH (dep, &list) {
        if ((*dep)->buffer == buffer)
            return *dep == deps_last_on(list, buffer) ? *dep : NULL;
    }
    return NULL;
}
