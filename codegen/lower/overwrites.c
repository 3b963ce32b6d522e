/* A kernel may end by writing over tensors that it has read. Nests compute an element wherever it
 * is needed, so that is only safe if none can then read a new element for an old one. */
#include "codegen/lower/lowering.h"

static bool is_same_place(const Step *a, const Step *b)
{
    Buffer left = {0}, right = {0};
    index_spell(&a->index, &left);
    index_spell(&b->index, &right);
    bool is_same = a->slot == b->slot && left.length == right.length &&
                   memcmp(left.data, right.data, left.length) == 0;
    buffer_free(&left);
    buffer_free(&right);
    return is_same;
}

static bool accesses(const Kernel *kernel, const Step *step, const Storage *storage)
{
    return step_has_access(step) && kernel->buffers.items[step->slot].storage == storage;
}

static const Step *find_store(const Kernel *kernel, const Nest *nest, const Storage *storage)
{
    FOR_EACH (step, &nest->steps) {
        if (step->kind == STEP_STORE && accesses(kernel, step, storage))
            return step;
    }
    return NULL;
}

static bool routine_takes(const Kernel *kernel, const Nest *nest, const Storage *storage)
{
    for (int i = 0; nest->routine && i < OPERAND_COUNT; i++) {
        const OpenOperand *operand = &nest->operands[i];
        if (operand->dtype && kernel->buffers.items[operand->buffer].storage == storage)
            return true;
    }
    return false;
}

/* From the first nest that stores to it on, each may only load the place that it is about to store.
 * A sweep that stores may also have kept something else there. */
static bool is_safe(const Kernel *kernel, const Storage *storage)
{
    const Step *first = NULL;
    FOR_EACH (nest, &kernel->nests) {
        const Step *store = find_store(kernel, nest, storage);
        first = first ? first : store;
        if (!first)
            continue;
        if (routine_takes(kernel, nest->is_epilogue ? nest - 1 : nest, storage) ||
            (store && (store->sweep || store->node != first->node)))
            return false;
        FOR_EACH (step, &nest->steps) {
            if (step != store && accesses(kernel, step, storage) &&
                (!store || step > store || !is_same_place(step, store)))
                return false;
        }
    }
    return true;
}

bool lower_overwrites_safely(const Lowering *lowering)
{
    const KernelOps *ops = lowering->ops;
    for (int i = 0; ops->member_count > 1 && i < ops->member_count; i++) {
        const Tensor *written = member_written_tensor(&ops->members[i]);
        if (written && !is_safe(lowering->kernel, written->storage))
            return false;
    }
    return true;
}
