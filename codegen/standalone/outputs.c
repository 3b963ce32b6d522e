#include "codegen/standalone/outputs.h"

/* Runs ask in one order, so each block comes to be as large as its own output needs. */
static char *take_block(Standalone *model, size_t size)
{
    DeviceBlocks *blocks = &model->blocks;
    int next = 0;
    while (next < blocks->count && blocks->items[next].is_taken)
        next++;
    vec_extend(blocks, next + 1);
    DeviceBlock *block = &blocks->items[next];
    block->is_taken = device_reserve(model, block, size);
    return block->is_taken ? block->bytes : NULL;
}

bool outputs_provide(Standalone *model, LaunchPlan *plan)
{
    FOR_EACH (block, &model->blocks) {
        block->is_taken = false;
        for (int i = 0; block->bytes && i < model->interface.ports.count; i++)
            block->is_taken |=
                (uintptr_t)model->arrays[i].data - (uintptr_t)block->bytes < block->size;
    }
    FOR_EACH (slot, &plan->slots) {
        if (slot->kind == SLOT_OUTPUT && !(slot->bytes = take_block(model, slot->size)))
            return false;
    }
    return true;
}

/* Gives the end of what it wrote. */
static char *gather(char *to, const char *from, const DLTensor *tensor, int dim, size_t width)
{
    if (dim == tensor->ndim)
        return (char *)memcpy(to, from, width) + width;
    size_t count = (size_t)tensor->shape[dim], pitch = (size_t)tensor->strides[dim] * width;
    if (dim + 1 == tensor->ndim && pitch == width)
        return (char *)memcpy(to, from, count * width) + count * width;
    if (dim + 1 == tensor->ndim && width == sizeof(float)) {
        for (size_t i = 0; i < count; i++)
            memcpy(to + i * sizeof(float), from + i * pitch, sizeof(float));
        return to + count * width;
    }
    for (size_t i = 0; i < count; i++)
        to = gather(to, from + i * pitch, tensor, dim + 1, width);
    return to;
}

void outputs_gather(char *to, const char *storage, const DLTensor *tensor)
{
    gather(to, storage + tensor->byte_offset, tensor, 0, array_width(array_dtype(tensor->dtype)));
}

bool outputs_collect(Standalone *model, const LaunchPlan *plan, IrscopeArray *outputs)
{
    FOR_EACH (output, &plan->outputs) {
        const DLTensor *tensor = &output->tensor;
        const PlanSlot *slot = &plan->slots.items[output->slot];
        IrscopeArray *array = outputs++;
        *array = (IrscopeArray){NULL, array_dtype(tensor->dtype), tensor->ndim};
        memcpy(array->sizes, tensor->shape, sizeof(int64_t) * (size_t)tensor->ndim);
        size_t size = array_bytes(array);
        if (size && slot->kind == SLOT_OUTPUT && is_row_major(tensor))
            array->data = slot->bytes + tensor->byte_offset;
        else if (!(array->data = take_block(model, size)) ||
                 (size && !device_gather(model, array, slot, tensor)))
            return false;
    }
    return true;
}
