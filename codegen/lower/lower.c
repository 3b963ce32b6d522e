/* Decides what a kernel keeps in memory, and makes the nests that put it there.
 *
 * The results are stored, and so is whatever a routine takes or gives. Results of one shape share
 * a nest. If reductions get in each other's way there, lowering starts again and stores the result
 * of each, so that any batch of operators with forms has a kernel. */
#include "codegen/cuda/grid.h"
#include "codegen/lower/lowering.h"

enum { NEST_LIMIT = 512 };

/* The part of its results that a nest fills. A loop moves `scale` elements along `dimension`. */
typedef struct {
    int count;
    struct {
        int dimension;
        Size scale, extent;
    } loops[LOOP_LIMIT];
    Size starts[RANK_LIMIT];
} Box;

typedef VEC(Maker *) MakerList;

static const Tensor *made_by(const Maker *maker)
{
    return maker->member->results[maker->result].tensor;
}

static void store_results(Lowering *lowering, const MakerList *makers, const Box *box)
{
    StepBuilder *builder = &lowering->builder;
    int rank = made_by(makers->items[0])->rank;
    Index *at = lower_indices(lowering, NULL, rank);
    for (int d = 0; d < rank; d++)
        at[d].offset = box->starts[d];
    for (int i = 0; i < box->count; i++) {
        vec_push(&builder->nest->loops, (Loop){box->loops[i].extent});
        Index *along = &at[box->loops[i].dimension];
        *along = index_add(builder, *along, index_of_loop(builder, i), box->loops[i].scale);
    }
    FOR_EACH (each, makers) {
        const Maker *maker = *each;
        const Tensor *tensor = made_by(maker);
        int buffer = lower_buffer(lowering, tensor, true);
        builder->node = maker->member->node;
        StepId element = lower_maker(lowering, tensor)
                             ? lower_element(lowering, tensor, at)
                             : lower_result(lowering, maker->member, maker->result, at);
        step_add(builder, (Step){STEP_STORE,
                                 0,
                                 tensor->dtype,
                                 1,
                                 {element},
                                 buffer,
                                 .index = lower_address(lowering, tensor, at)});
    }
}

/* How many columns the result of a routine has, if the last nest so far is one. */
static int64_t columns_before(const Kernel *kernel)
{
    const Routine *routine = kernel->nests.count ? vec_last(&kernel->nests).routine : NULL;
    if (!routine || routine->kind == ROUTINE_ATTENTION)
        return 0;
    int dimension = routine->kind == ROUTINE_PRODUCT ? routine->result.rank - 1 : 1;
    return routine->result.strides[dimension] == 1 ? routine->result.sizes[dimension] : 0;
}

static void lower_box(Lowering *lowering, const MakerList *makers, const Box *box, bool is_strict)
{
    Kernel *kernel = lowering->kernel;
    Nest nest = {0};
    lowering->builder = (StepBuilder){&nest, &kernel->arena};
    lowering->change = (LoopChange){0};
    store_results(lowering, makers, box);
    step_builder_free(&lowering->builder);
    lowering->builder.nest = NULL;
    map_free(&lowering->elements);
    map_free(&lowering->sweeps);
    if (!lower_is_abandoned(lowering) &&
        !nest_schedule(&nest, kernel, columns_before(kernel), is_strict))
        lowering->is_tangled = true;
    if (lower_is_abandoned(lowering))
        nest_free(&nest);
    else
        vec_push(&kernel->nests, nest);
}

static void drop_idle_loops(Box *box)
{
    int kept = 0;
    for (int i = 0; i < box->count; i++) {
        if (box->loops[i].extent.value > 1)
            box->loops[kept++] = box->loops[i];
    }
    box->count = kept;
}

static Box whole_box(const Tensor *shape)
{
    Box box = {shape->rank};
    for (int d = 0; d < shape->rank; d++) {
        box.loops[d].dimension = d;
        box.loops[d].scale = size_of(1);
        box.loops[d].extent = shape->sizes[d];
    }
    return box;
}

/* Changes the box as a form has asked. A cut leaves its first part in `box`, and gives the rest. */
static Box change_box(Box *box, LoopChange change)
{
    Box rest = *box;
    __typeof__(box->loops[0]) *loop = &box->loops[change.loop];
    if (change.kind == CHANGE_SPLIT) {
        box->loops[box->count] = *loop;
        box->loops[box->count++].extent = change.at;
        loop->scale = size_mul(loop->scale, change.at);
        loop->extent = size_floor_div(loop->extent, change.at);
    } else {
        rest.starts[loop->dimension] =
            size_add(rest.starts[loop->dimension], size_mul(change.at, loop->scale));
        rest.loops[change.loop].extent = size_sub(loop->extent, change.at);
        loop->extent = change.at;
    }
    return rest;
}

static void lower_nests(Lowering *lowering, const MakerList *makers, bool is_strict)
{
    VEC(Box) boxes = {0};
    if (tensor_numel(made_by(makers->items[0])).value)
        vec_push(&boxes, whole_box(made_by(makers->items[0])));
    while (boxes.count && !lowering->is_refused && !lowering->is_tangled) {
        Box box = vec_pop(&boxes);
        drop_idle_loops(&box);
        lower_box(lowering, makers, &box, is_strict);
        if (lowering->change.kind) {
            Box rest = change_box(&box, lowering->change);
            if (lowering->change.kind == CHANGE_CUT)
                vec_push(&boxes, rest);
            vec_push(&boxes, box);
        }
        if (lowering->kernel->nests.count > NEST_LIMIT)
            lower_refuse(lowering, makers->items[0]->member,
                         "joins more pieces than one kernel can hold");
    }
    lowering->change = (LoopChange){0};
    vec_free(&boxes);
}

static bool is_routine(Lowering *lowering, const Maker *maker)
{
    return lower_routine(lowering, maker->member, false, &(Routine){0});
}

static void store_maker(Lowering *lowering, Maker *first, bool keeps_apart)
{
    Kernel *kernel = lowering->kernel;
    MakerList makers = {0};
    vec_push(&makers, first);
    if (is_routine(lowering, first)) {
        Routine *routine = ARENA_NEW(&kernel->arena, Routine, 1);
        lower_routine(lowering, first->member, true, routine);
        vec_push(&kernel->nests, (Nest){.routine = routine, .node = first->member->node});
    } else {
        const Maker *end = lowering->makers + lowering->maker_count;
        for (Maker *other = first + 1; other < end && !is_routine(lowering, other); other++) {
            if (other->is_wanted && !other->is_stored &&
                (!keeps_apart || other->member == first->member) &&
                tensor_same_sizes(made_by(first), made_by(other)))
                vec_push(&makers, other);
        }
        lower_nests(lowering, &makers, !keeps_apart);
    }
    FOR_EACH (maker, &makers) {
        (*maker)->is_stored = true;
        if ((*maker)->member->overload->written < 0)
            vec_push(&kernel->made, made_by(*maker));
    }
    vec_free(&makers);
}

static void want(Lowering *lowering, Datum datum, bool is_result)
{
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        want(lowering, datum.list->items[i], is_result);
    Maker *maker = datum.kind == DATUM_TENSOR ? lower_maker(lowering, datum.tensor) : NULL;
    if (maker) {
        maker->is_wanted = true;
        maker->is_result |= is_result;
    }
}

static void choose_stored(Lowering *lowering, bool keeps_apart)
{
    for (int i = 0; i < lowering->batch->result_count; i++)
        want(lowering, lowering->batch->results[i], true);
    for (Maker *maker = lowering->makers; maker < lowering->makers + lowering->maker_count;
         maker++) {
        const Overload *overload = maker->member->overload;
        bool calls = is_routine(lowering, maker);
        maker->is_wanted |= calls || overload->written >= 0 ||
                            (keeps_apart && overload_work(overload) >= WORK_REDUCTION);
        for (int i = 0; calls && i < overload->parameter_count; i++)
            want(lowering, maker->member->arguments[i], false);
    }
}

static bool is_computable(Datum datum)
{
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++) {
        if (!is_computable(datum.list->items[i]))
            return false;
    }
    return datum.kind == DATUM_TENSOR ? element_is_supported(datum.tensor->dtype)
                                      : datum.kind != DATUM_UNKNOWN;
}

static void add_makers(Lowering *lowering, const Member *member)
{
    const Overload *overload = member->overload;
    if (overload_work(overload) == WORK_NONE)
        lower_refuse(lowering, member, "has no loop form");
    if (overload->written >= 0 &&
        (lowering->batch->member_count > 1 || overload_work(overload) != WORK_POINTWISE))
        lower_refuse(lowering, member, "writes to an argument");
    for (int i = 0; i < overload->parameter_count; i++) {
        if (!is_computable(member->arguments[i]))
            lower_refuse(lowering, member,
                         "has an argument that is unknown, or of a dtype that kernels lack");
    }
    for (int i = 0; i < member->result_count && !lowering->is_refused; i++) {
        Datum result = member->results[i];
        if (result.kind != DATUM_TENSOR || !is_computable(result)) {
            lower_refuse(lowering, member, "gives something that kernels cannot");
            return;
        }
        Maker *maker = &lowering->makers[lowering->maker_count++];
        *maker = (Maker){member, i};
        if (overload->written < 0)
            map_insert(&lowering->makers_by_storage, &result.tensor->storage, sizeof(Storage *))
                ->pointer = maker;
    }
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

/* A routine that is followed by one nest runs it a tile at a time, and in place if it can. */
static void attach_epilogue(Lowering *lowering)
{
    Kernel *kernel = lowering->kernel;
    if (kernel->nests.count < 2 || vec_last(&kernel->nests).routine)
        return;
    kernel->nests.count--;
    int64_t columns = columns_before(kernel);
    Nest *nest = &kernel->nests.items[kernel->nests.count++];
    if (!columns || vec_last(&nest->loops).extent.value != columns)
        return;
    KernelBuffer *raw = &kernel->buffers.items[nest[-1].routine->result.buffer];
    const Maker *maker = lower_maker(lowering, &(Tensor){.storage = raw->storage});
    nest->is_epilogue = is_epilogue(kernel, nest, made_by(maker));
    const Step *store = &vec_last(&nest->steps);
    if (!nest->is_epilogue || maker->is_result || store->kind != STEP_STORE ||
        store->dtype != DTYPE_FLOAT || !follows_tile(nest, store))
        return;
    FOR_EACH (made, &kernel->made) {
        if (*made == made_by(maker))
            *made = vec_pop(&kernel->made);
    }
    raw->storage = kernel->buffers.items[store->slot].storage;
}

static void lower_batch(Lowering *lowering, bool keeps_apart)
{
    const Batch *batch = lowering->batch;
    size_t result_count = 0;
    for (int i = 0; i < batch->member_count; i++)
        result_count += (size_t)batch->members[i].result_count;
    *lowering->kernel = (Kernel){.node = batch->node, .is_for_gpu = lowering->options.is_for_gpu};
    lowering->makers = ARENA_NEW(&lowering->kernel->arena, Maker, result_count);
    for (int i = 0; i < batch->member_count; i++)
        add_makers(lowering, &batch->members[i]);
    if (!lowering->is_refused)
        choose_stored(lowering, keeps_apart);
    for (int i = 0; i < lowering->maker_count && !lower_is_abandoned(lowering); i++) {
        if (lowering->makers[i].is_wanted && !lowering->makers[i].is_stored)
            store_maker(lowering, &lowering->makers[i], keeps_apart);
    }
    if (lower_is_abandoned(lowering))
        kernel_free(lowering->kernel);
    else if (!lowering->options.is_for_gpu)
        attach_epilogue(lowering);
    map_free(&lowering->makers_by_storage);
    map_free(&lowering->buffers);
    buffer_free(&lowering->key);
}

bool kernel_lower(const Batch *batch, LowerOptions options, Kernel *kernel, Diagnostic *reason)
{
    Lowering start = {batch, options, kernel, reason}, lowering = start;
    lower_batch(&lowering, false);
    if (lowering.is_tangled && !lowering.is_refused) {
        lowering = start;
        lower_batch(&lowering, true);
    }
    if (lowering.is_tangled)
        lower_refuse(&lowering, batch->members, "needs more loops than one nest can have");
    if (!lowering.is_refused)
        kernel_bind(kernel, options.all_sizes);
    if (!lowering.is_refused && options.is_for_gpu)
        kernel_fit_grid(kernel);
    return !lowering.is_refused;
}
