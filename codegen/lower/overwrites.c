/* A kernel may end by writing over tensors that it has read. Nests compute an element wherever it
 * is needed, so that is only safe if none can then read a new element for an old one. */
#include "codegen/lower/lowering.h"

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
        const Nest *leader = nest->is_epilogue ? nest - 1 : nest;
        if ((leader->routine && nest_use(kernel, leader, storage)) ||
            (store && (store->sweep || store->node != first->node)))
            return false;
        FOR_EACH (step, &nest->steps) {
            if (step != store && accesses(kernel, step, storage) &&
                (!store || step > store || !steps_meet(step, store)))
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
