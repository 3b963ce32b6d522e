#include "codegen/runtime/planner.h"

enum { ALIGNMENT = 64 };

static int find_slot(Planner *planner, const Storage *storage)
{
    LaunchPlan *plan = planner->plan;
    MapEntry *entry = map_insert(&planner->numbers, &storage, sizeof(Storage *));
    if (!entry->number) {
        SlotKind kind = !storage->bytes      ? SLOT_WORKSPACE
                        : storage->read_only ? SLOT_CONSTANT
                                             : SLOT_LENT;
        vec_push(&plan->slots, (PlanSlot){kind, storage->size, .bytes = storage->bytes});
        vec_push(&planner->lifetimes, (Lifetime){plan->launches.count});
        entry->number = plan->slots.count;
    }
    return (int)entry->number - 1;
}

void planner_add_inputs(Planner *planner, const Arguments *arguments)
{
    for (int i = 0; i < arguments->tensors.count; i++) {
        int number = find_slot(planner, arguments->tensors.items[i]->storage);
        planner->plan->slots.items[number].kind = SLOT_INPUT;
        planner->plan->slots.items[number].start = (size_t)i;
    }
}

static bool is_made(const Kernel *kernel, const Storage *storage)
{
    FOR_EACH (made, &kernel->made) {
        if ((*made)->storage == storage)
            return true;
    }
    return false;
}

void planner_add_launch(Planner *planner, const Kernel *kernel, Launch launch)
{
    LaunchPlan *plan = planner->plan;
    for (int i = 0; i < kernel->buffers.count; i++) {
        const KernelBuffer *buffer = &kernel->buffers.items[i];
        int number = find_slot(planner, buffer->storage);
        PlanSlot *slot = &plan->slots.items[number];
        slot->is_read |= !slot->is_written && !is_made(kernel, buffer->storage);
        slot->is_written |= buffer->is_written;
        planner->lifetimes.items[number].last = plan->launches.count;
        launch.buffers[i] = (SlotOffset){number, buffer->byte_offset.value};
    }
    vec_push(&plan->launches, launch);
}

void planner_add_output(Planner *planner, const Tensor *tensor)
{
    LaunchPlan *plan = planner->plan;
    PlanOutput output = {find_slot(planner, tensor->storage),
                         tensor_to_dlpack(&plan->arena, tensor)};
    PlanSlot *slot = &plan->slots.items[output.slot];
    slot->is_result = true;
    slot->kind = slot->kind == SLOT_WORKSPACE ? SLOT_OUTPUT : slot->kind;
    vec_push(&plan->outputs, output);
}

static size_t padded_size(const PlanSlot *slot)
{
    return (slot->size / ALIGNMENT + 1) * ALIGNMENT;
}

/* In the first gap that is large enough, which is the likeliest to be in the cache still. `live` is
 * in the order of the slots' starts. */
static void place(Planner *planner, IdList *live, int number)
{
    PlanSlot *slots = planner->plan->slots.items, *slot = &slots[number];
    int kept = 0, after = -1;
    FOR_EACH (id, live) {
        const PlanSlot *other = &slots[*id];
        if (planner->lifetimes.items[*id].last < planner->lifetimes.items[number].first)
            continue;
        if (after < 0 && other->start - slot->start >= padded_size(slot))
            after = kept;
        else if (after < 0)
            slot->start = other->start + padded_size(other);
        live->items[kept++] = *id;
    }
    live->count = kept;
    vec_push(live, number);
    if (after >= 0) {
        memmove(live->items + after + 1, live->items + after,
                sizeof(int32_t) * (size_t)(kept - after));
        live->items[after] = number;
    }
}

bool planner_finish(Planner *planner)
{
    LaunchPlan *plan = planner->plan;
    IdList live = {0};
    size_t outputs = 0, memory = 0;
    bool fits = true;
    for (int i = 0; fits && i < plan->slots.count; i++) {
        const PlanSlot *slot = &plan->slots.items[i];
        if (slot->kind != SLOT_WORKSPACE && slot->kind != SLOT_OUTPUT)
            continue;
        if (slot->kind == SLOT_WORKSPACE) {
            place(planner, &live, i);
            plan->workspace_size = MAX(plan->workspace_size, slot->start + padded_size(slot));
        } else {
            outputs += slot->size;
        }
        memory = memory ? memory : memory_of_machine();
        fits = slot->size < memory && plan->workspace_size + outputs < memory;
    }
    vec_free(&live);
    vec_free(&planner->lifetimes);
    map_free(&planner->numbers);
    return fits;
}
