#include "codegen/launch/mirror.h"

enum { ALIGNMENT = 256 };

static size_t reserve(size_t *total, size_t size)
{
    size_t start = *total;
    *total += (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return start;
}

static size_t scratch_size(const LaunchPlan *plan)
{
    size_t size = 0;
    FOR_EACH (launch, &plan->launches) {
        for (int i = 0; i < launch->nest_count; i++)
            size = MAX(size, launch->nests[i].scratch_size);
    }
    return size;
}

static bool grow_block(Mirror *mirror, size_t size, Diagnostic *diagnostic)
{
    Gpu *gpu = mirror->gpu;
    if (mirror->block && size <= mirror->capacity)
        return true;
    gpu->release(gpu, mirror->block);
    mirror->block = gpu->allocate(gpu, size, diagnostic);
    mirror->capacity = size;
    return mirror->block;
}

static char *upload_constant(Mirror *mirror, const PlanSlot *slot, Diagnostic *diagnostic)
{
    Gpu *gpu = mirror->gpu;
    uintptr_t key[] = {(uintptr_t)slot->bytes, slot->size};
    MapEntry *entry = map_insert(&mirror->constants, key, sizeof key);
    if (!entry->pointer) {
        char *twin = gpu->allocate(gpu, slot->size, diagnostic);
        if (twin && gpu->upload(gpu, twin, slot->bytes, slot->size, diagnostic))
            entry->pointer = twin;
    }
    return (char *)entry->pointer;
}

static bool bind_buffers(Mirror *mirror, const LaunchPlan *plan, Launch *launch,
                         Diagnostic *diagnostic)
{
    for (int i = 0; i < launch->buffer_count; i++) {
        SlotOffset buffer = launch->buffers[i];
        const PlanSlot *slot = &plan->slots.items[buffer.slot];
        char *twin = slot->kind == SLOT_CONSTANT
                         ? upload_constant(mirror, slot, diagnostic)
                         : mirror->block + mirror->starts.items[buffer.slot];
        if (!twin)
            return false;
        launch->arguments.buffers[i] = twin + buffer.offset;
    }
    return true;
}

/* The block starts with the fault of each launch. */
bool mirror_bind(Mirror *mirror, LaunchPlan *plan, Diagnostic *diagnostic)
{
    size_t size = 0;
    reserve(&size, sizeof(int32_t) * (size_t)plan->launches.count);
    size_t scratch = reserve(&size, scratch_size(plan));
    size_t workspace = reserve(&size, plan->workspace_size);
    mirror->starts.count = 0;
    FOR_EACH (slot, &plan->slots) {
        bool is_apart = slot->kind != SLOT_WORKSPACE && slot->kind != SLOT_CONSTANT &&
                        (slot->is_read || slot->is_written);
        vec_push(&mirror->starts, is_apart ? reserve(&size, slot->size) : workspace + slot->start);
    }
    if (!grow_block(mirror, size, diagnostic))
        return false;
    mirror->scratch = mirror->block + scratch;
    bool ok = true;
    for (int i = 0; ok && i < plan->launches.count; i++) {
        plan->launches.items[i].gpu_fault = (int32_t *)mirror->block + i;
        ok = bind_buffers(mirror, plan, &plan->launches.items[i], diagnostic);
    }
    return ok;
}

void mirror_free(Mirror *mirror)
{
    map_free(&mirror->constants);
    vec_free(&mirror->starts);
}
