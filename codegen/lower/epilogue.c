/* Epilogues: a routine that is followed by one nest runs it a tile at a time, while the tile is in
 * the cache, and in place if it can. On a GPU, a product takes only an activation. */
#include "codegen/lower/lowering.h"

Size epilogue_columns(const Kernel *kernel, int nest)
{
    const Routine *routine = nest > 0 ? kernel->nests.items[nest - 1].routine : NULL;
    if (!routine || (routine->kind != ROUTINE_PRODUCT && routine->kind != ROUTINE_CONVOLUTION))
        return size_of(0);
    const OpenOperand *result = &kernel->nests.items[nest - 1].operands[OPERAND_RESULT];
    int dimension = routine->kind == ROUTINE_PRODUCT ? result->rank - 1 : 1;
    return size_is(result->strides[dimension], 1) ? result->sizes[dimension] : size_of(0);
}

/* Whether the access is to the element in row i0 and column i1 of a dense matrix. */
static bool follows_tile(const Nest *nest, const Step *step)
{
    return step->index.count == 2 && size_is(step->index.offset, 0) &&
           size_eq(index_loop_stride(&step->index, 0), nest->loops.items[1].extent) &&
           size_is(index_loop_stride(&step->index, 1), 1);
}

static bool is_epilogue(const Kernel *kernel, const Nest *nest, const Tensor *product)
{
    const Loop *loops = nest->loops.items;
    if (nest->loops.count != 2 || loops[1].sweep || !loops[1].is_vector || nest->tactics.is_tiled ||
        !size_eq(size_mul(loops[0].extent, loops[1].extent), tensor_numel(product)))
        return false;
    FOR_EACH (step, &nest->steps) {
        if (step->kind == STEP_LOAD &&
            kernel->buffers.items[step->slot].storage == product->storage &&
            (!size_is(kernel->buffers.items[step->slot].byte_offset, 0) ||
             !follows_tile(nest, step)))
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
    if (!size_eq(vec_last(&nest->loops).extent, epilogue_columns(kernel, kernel->nests.count - 1)))
        return;
    KernelBuffer *raw = &kernel->buffers.items[nest[-1].routine->result.buffer];
    const Maker *maker = lower_maker(lowering, &(Tensor){.storage = raw->storage});
    nest->is_epilogue = is_epilogue(kernel, nest, maker_tensor(maker));
    const Step *store = &vec_last(&nest->steps);
    if (!nest->is_epilogue || maker->is_result || store->kind != STEP_STORE ||
        store->dtype != nest[-1].routine->result.dtype || !follows_tile(nest, store))
        return;
    /* Nothing else sees the routine's result, so it goes where the nest will store its own. */
    FOR_EACH (made, &kernel->made) {
        if (*made == maker_tensor(maker))
            *made = vec_pop(&kernel->made);
    }
    raw->storage = kernel->buffers.items[store->slot].storage;
}

/* cuBLASLt's GELU has a tanh that is only good to 16 bits. */
static Activation find_activation(const Graph *graph, const Member *member)
{
    const char *name = node_op_name(graph, member->node);
    if (strcmp(name, "aten::relu") == 0)
        return ACTIVATION_RELU;
    return strcmp(name, "aten::gelu") == 0 && dtype_is_narrow(member->results[0].tensor->dtype) &&
                   strcmp(member_argument(member, "approximate").text, "tanh") == 0
               ? ACTIVATION_TANH_GELU
               : ACTIVATION_NONE;
}

static bool holds_storage(Datum datum, const Storage *storage)
{
    bool holds = datum.kind == DATUM_TENSOR && datum.tensor->storage == storage;
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        holds |= holds_storage(datum.list->items[i], storage);
    return holds;
}

/* Or NULL. */
static const Member *find_only_reader(const KernelOps *ops, const Storage *storage)
{
    const Member *reader = NULL;
    for (const Member *member = ops->members; member < ops->members + ops->member_count; member++) {
        for (int i = 0; i < member->overload->parameter_count; i++) {
            if (!holds_storage(member->arguments[i], storage))
                continue;
            if (reader)
                return NULL;
            reader = member;
        }
    }
    return reader;
}

static bool fills_as(const Tensor *tensor, const Tensor *product)
{
    return tensor->dtype == product->dtype && tensor_is_contiguous(tensor) &&
           size_is(tensor->offset, 0) && size_eq(tensor_numel(tensor), tensor_numel(product));
}

Maker *epilogue_activate(Lowering *lowering, Maker *maker, Routine *routine)
{
    const Tensor *product = maker_tensor(maker);
    if (!lowering->options.is_for_gpu || routine->kind != ROUTINE_PRODUCT || maker->is_result ||
        maker->member->overload->written >= 0 || !tensor_is_contiguous(product))
        return maker;
    const Member *reader = find_only_reader(lowering->ops, product->storage);
    Activation activation =
        reader && reader->overload->written < 0 ? find_activation(lowering->ops->graph, reader) : 0;
    Maker *activated = activation ? lower_maker(lowering, reader->results[0].tensor) : NULL;
    if (!activated || !activated->is_wanted || !fills_as(reader->arguments[0].tensor, product) ||
        !fills_as(maker_tensor(activated), product))
        return maker;
    routine->activation = activation;
    lowering->kernel->buffers.items[routine->result.buffer].storage =
        maker_tensor(activated)->storage;
    return activated;
}
