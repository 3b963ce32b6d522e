#include "codegen/standalone/outputs.h"

/* Runs ask in one order, so each block comes to be as large as its own output needs. */
static char *take_block(OutputBlocks *blocks, size_t size)
{
    int next = 0;
    while (next < blocks->count && blocks->items[next].is_taken)
        next++;
    vec_extend(blocks, next + 1);
    OutputBlock *block = &blocks->items[next];
    if (!block->bytes || block->size < size) {
        free(block->bytes);
        *block = (OutputBlock){memory_allocate_block(MAX(size, 1)), size};
    }
    block->is_taken = true;
    return block->bytes;
}

bool outputs_provide(OutputBlocks *blocks, LaunchPlan *plan, const IrscopeArray *inputs, int count)
{
    FOR_EACH (block, blocks) {
        block->is_taken = false;
        for (int i = 0; block->bytes && i < count; i++)
            block->is_taken |= (uintptr_t)inputs[i].data - (uintptr_t)block->bytes < block->size;
    }
    FOR_EACH (slot, &plan->slots) {
        if (slot->kind == SLOT_OUTPUT && !(slot->bytes = take_block(blocks, slot->size)))
            return false;
    }
    return true;
}

static bool is_dense(const DLTensor *tensor)
{
    int64_t stride = 1;
    for (int d = tensor->ndim - 1; d >= 0; stride *= tensor->shape[d--]) {
        if (tensor->shape[d] != 1 && tensor->strides[d] != stride)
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

bool outputs_collect(OutputBlocks *blocks, const LaunchPlan *plan, IrscopeArray *outputs)
{
    FOR_EACH (output, &plan->outputs) {
        const DLTensor *tensor = &output->tensor;
        const PlanSlot *slot = &plan->slots.items[output->slot];
        IrscopeArray *array = outputs++;
        *array = (IrscopeArray){NULL, array_dtype(tensor->dtype), tensor->ndim};
        memcpy(array->sizes, tensor->shape, sizeof(int64_t) * (size_t)tensor->ndim);
        size_t size = array_bytes(array);
        if (size && slot->kind == SLOT_OUTPUT && is_dense(tensor))
            array->data = slot->bytes + tensor->byte_offset;
        else if (!(array->data = take_block(blocks, size)))
            return false;
        else if (size)
            gather(array->data, slot->bytes + tensor->byte_offset, tensor, 0,
                   array_width(array->dtype));
    }
    return true;
}

void outputs_free(OutputBlocks *blocks)
{
    FOR_EACH (block, blocks)
        free(block->bytes);
    vec_free(blocks);
}
