/* Epilogues: a routine that is followed by one nest runs it a tile at a time, while the tile is in
 * the cache, and in place if it can. */
#include "codegen/lower/lowering.h"

int64_t epilogue_columns(const Kernel *kernel, int nest)
{
    const Routine *routine = nest > 0 ? kernel->nests.items[nest - 1].routine : NULL;
    if (!routine || routine->kind == ROUTINE_ATTENTION)
        return 0;
    int dimension = routine->kind == ROUTINE_PRODUCT ? routine->result.rank - 1 : 1;
    return routine->result.strides[dimension] == 1 ? routine->result.sizes[dimension] : 0;
}

/* Whether the access is to the element in row i0 and column i1 of a dense matrix. */
static bool follows_tile(const Nest *nest, const Step *step)
{
    return step->index.count == 2 && step->index.offset.value == 0 &&
           index_stride(&step->index, 0).value == nest->loops.items[1].extent.value &&
           index_stride(&step->index, 1).value == 1;
}

static bool is_epilogue(const Kernel *kernel, const Nest *nest, const Tensor *product)
{
    const Loop *loops = nest->loops.items;
    if (nest->loops.count != 2 || loops[1].sweep || !loops[1].is_vector || nest->tactics.is_tiled ||
        loops[0].extent.value * loops[1].extent.value != tensor_numel(product).value)
        return false;
    FOR_EACH (step, &nest->steps) {
        if (step->kind == STEP_LOAD &&
            kernel->buffers.items[step->slot].storage == product->storage &&
            (kernel->buffers.items[step->slot].byte_offset || !follows_tile(nest, step)))
            return false;
    }
    return true;
}

void epilogue_attach(Lowering *lowering)
{
    Kernel *kernel = lowering->kernel;
    if (kernel->nests.count < 2 || vec_last(&kernel->nests).routine)
        return;
    Nest *nest = &vec_last(&kernel->nests);
    int64_t columns = epilogue_columns(kernel, kernel->nests.count - 1);
    if (!columns || vec_last(&nest->loops).extent.value != columns)
        return;
    KernelBuffer *raw = &kernel->buffers.items[nest[-1].routine->result.buffer];
    const Maker *maker = lower_maker(lowering, &(Tensor){.storage = raw->storage});
    nest->is_epilogue = is_epilogue(kernel, nest, maker_tensor(maker));
    const Step *store = &vec_last(&nest->steps);
    if (!nest->is_epilogue || maker->is_result || store->kind != STEP_STORE ||
        store->dtype != DTYPE_FLOAT || !follows_tile(nest, store))
        return;
    /* Nothing else sees the routine's result, so it goes where the nest will store its own. */
    FOR_EACH (made, &kernel->made) {
        if (*made == maker_tensor(maker))
            *made = vec_pop(&kernel->made);
    }
    raw->storage = kernel->buffers.items[store->slot].storage;
}
