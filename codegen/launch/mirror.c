#include "codegen/launch/mirror.h"

enum {
    ALIGNMENT = 256,
    WIDEST_ACCESS = 16, /* kernels take every storage to start at a multiple of it */
};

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

void mirror_release_block(Mirror *mirror)
{
    if (!mirror->is_pinned)
        mirror->gpu->release(mirror->gpu, mirror->block);
    mirror->block = NULL;
    mirror->is_pinned = false;
}

static bool grow_block(Mirror *mirror, size_t size, Diagnostic *diagnostic)
{
    if (mirror->block && size <= mirror->capacity)
        return true;
    mirror_release_block(mirror);
    mirror->block = mirror->gpu->allocate(mirror->gpu, size, diagnostic);
    mirror->capacity = size;
    return mirror->block;
}

static bool is_aligned(const void *address)
{
    return (uintptr_t)address % WIDEST_ACCESS == 0;
}

static MapEntry *twin_of(Mirror *mirror, const void *bytes, size_t size)
{
    uintptr_t key[] = {(uintptr_t)bytes, size};
    return map_insert(&mirror->constants, key, sizeof key);
}

void mirror_adopt(Mirror *mirror, const void *bytes, size_t size, void *twin)
{
    if (is_aligned(twin))
        twin_of(mirror, bytes, size)->pointer = twin;
}

/* A weight that only frozen work reads would else stay beside what is made of it. */
static bool place_constant(Mirror *mirror, const LaunchPlan *plan, PlanSlot *slot,
                           Diagnostic *diagnostic)
{
    Gpu *gpu = mirror->gpu;
    MapEntry *entry = twin_of(mirror, slot->bytes, slot->size);
    if (!entry->pointer && !plan->runs_once) {
        char *twin = gpu->allocate(gpu, slot->size, diagnostic);
        if (!twin || !gpu->upload(gpu, twin, slot->bytes, slot->size, diagnostic))
            return false;
        entry->pointer = twin;
    }
    slot->twin = (char *)entry->pointer;
    slot->is_staged = !slot->twin;
    return true;
}

static bool place_slot(Mirror *mirror, const LaunchPlan *plan, PlanSlot *slot,
                       Diagnostic *diagnostic)
{
    slot->twin = NULL;
    slot->is_staged = false;
    if (slot->kind == SLOT_WORKSPACE || (!slot->is_read && !slot->is_written))
        return true;
    if (slot->is_on_gpu && slot->size && is_aligned(slot->bytes))
        slot->twin = slot->bytes;
    else if (slot->kind == SLOT_CONSTANT)
        return place_constant(mirror, plan, slot, diagnostic);
    else
        slot->is_staged = true;
    return true;
}

/* The block starts with the fault of each launch. */
bool mirror_bind(Mirror *mirror, LaunchPlan *plan, Diagnostic *diagnostic)
{
    size_t size = 0;
    reserve(&size, sizeof(int32_t) * (size_t)plan->launches.count);
    size_t scratch = reserve(&size, scratch_size(plan));
    size_t workspace = reserve(&size, plan->workspace_size), staged = size;
    FOR_EACH (slot, &plan->slots) {
        if (!place_slot(mirror, plan, slot, diagnostic))
            return false;
        reserve(&size, slot->is_staged ? slot->size : 0);
    }
    if (!grow_block(mirror, size, diagnostic))
        return false;
    mirror->scratch = mirror->block + scratch;
    FOR_EACH (slot, &plan->slots) {
        if (slot->is_staged)
            slot->twin = mirror->block + reserve(&staged, slot->size);
        else if (slot->kind == SLOT_WORKSPACE)
            slot->twin = mirror->block + workspace + slot->start;
    }
    FOR_EACH (launch, &plan->launches) {
        launch->gpu_fault = (int32_t *)mirror->block + (launch - plan->launches.items);
        for (int i = 0; i < launch->buffer_count; i++) {
            char *twin = plan->slots.items[launch->buffers[i].slot].twin;
            launch->arguments.buffers[i] = twin ? twin + launch->buffers[i].offset : NULL;
        }
    }
    return true;
}

void mirror_free(Mirror *mirror)
{
    map_free(&mirror->constants);
}
