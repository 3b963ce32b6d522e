/* The nests that visit the places of one shape. There is one, unless a lowering asks for its loops
 * to be cut, as a cat does at each seam. */
#include "codegen/loops/sweeps.h"
#include "codegen/lower/lowering.h"

enum { NEST_LIMIT = 512 };

/* The part of the shape that a nest visits. A loop moves `scale` elements along `dimension`. */
typedef struct {
    int count;
    struct {
        int dimension;
        Size scale, extent;
    } loops[LOOP_LIMIT];
    Size starts[RANK_LIMIT];
} Box;

static void visit_box(Lowering *lowering, const ElementWalk *walk, const Box *box)
{
    StepBuilder *builder = &lowering->builder;
    Index *at = lower_indices(lowering, NULL, walk->shape->rank);
    for (int d = 0; d < walk->shape->rank; d++)
        at[d].offset = box->starts[d];
    for (int i = 0; i < box->count; i++) {
        int dimension = box->loops[i].dimension;
        vec_push(&builder->nest->loops,
                 (Loop){box->loops[i].extent, .is_serial = walk->serial_dims >> dimension & 1});
        at[dimension] =
            index_add(builder, at[dimension], index_of_loop(builder, i), box->loops[i].scale);
    }
    walk->visit(lowering, walk->state, at);
}

/* Whether it only puts elements back where they were, as one does around a part that is replaced.
 */
static bool is_idle(const Nest *nest)
{
    const Step *load = nest->steps.items, *store = nest->steps.count == 2 ? load + 1 : NULL;
    if (!store || load->kind != STEP_LOAD || store->kind != STEP_STORE ||
        load->slot != store->slot || !size_same(load->index.offset, store->index.offset))
        return false;
    for (int loop = 0; loop < nest->loops.count; loop++) {
        if (!size_same(index_loop_stride(&load->index, loop),
                       index_loop_stride(&store->index, loop)))
            return false;
    }
    return true;
}

static void lower_box(Lowering *lowering, const ElementWalk *walk, const Box *box)
{
    Kernel *kernel = lowering->kernel;
    Nest nest = {.walk = lowering->walk_count};
    lowering->builder = (StepBuilder){&nest, &kernel->arena, lowering->maker->member->node};
    lowering->change = (LoopChange){0};
    lowering->fold_count = 0;
    visit_box(lowering, walk, box);
    step_builder_free(&lowering->builder);
    lowering->builder.nest = NULL;
    map_free(&lowering->elements);
    map_free(&lowering->sweeps);
    if (!lower_is_abandoned(lowering))
        nest_join_sweeps(&nest, &kernel->arena);
    if (!lower_is_abandoned(lowering) &&
        !nest_schedule(&nest, kernel, epilogue_columns(kernel, kernel->nests.count),
                       !lowering->keeps_apart))
        lowering->is_tangled = true;
    if (lower_is_abandoned(lowering) || is_idle(&nest))
        nest_free(&nest);
    else
        vec_push(&kernel->nests, nest);
}

static void drop_idle_loops(Box *box)
{
    int kept = 0;
    for (int i = 0; i < box->count; i++) {
        if (size_exceeds(box->loops[i].extent, 1))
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

/* Changes the box as a lowering has asked. A cut leaves its first part in `box`, and gives the
 * rest. */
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

void lower_walk(Lowering *lowering, ElementWalk walk)
{
    VEC(Box) boxes = {0};
    lowering->walk_count++;
    if (!is_empty(walk.shape))
        vec_push(&boxes, whole_box(walk.shape));
    while (boxes.count && !lowering->is_refused && !lowering->is_tangled) {
        Box box = vec_pop(&boxes);
        drop_idle_loops(&box);
        lower_box(lowering, &walk, &box);
        if (lowering->change.kind) {
            Box rest = change_box(&box, lowering->change);
            if (lowering->change.kind == CHANGE_CUT)
                vec_push(&boxes, rest);
            vec_push(&boxes, box);
        }
        if (lowering->kernel->nests.count > NEST_LIMIT)
            lower_refuse(lowering, lowering->maker->member,
                         "joins more pieces than one kernel can hold");
    }
    lowering->change = (LoopChange){0};
    vec_free(&boxes);
}

static Step store_step(Lowering *lowering, const Tensor *tensor, const Index *at, StepId element)
{
    return (Step){STEP_STORE,
                  .dtype = tensor->dtype,
                  1,
                  {step_cast(&lowering->builder, element, tensor->dtype)},
                  lower_buffer(lowering, tensor, true),
                  .index = lower_address(lowering, tensor, at)};
}

void lower_store(Lowering *lowering, const Tensor *tensor, const Index *at, StepId element)
{
    step_add(&lowering->builder, store_step(lowering, tensor, at, element));
}

void lower_overwrite(Lowering *lowering, const Tensor *tensor, const Index *at, StepId element)
{
    Step store = store_step(lowering, tensor, at, element);
    store.is_ordered = true;
    step_add(&lowering->builder, store);
}

void lower_send(Lowering *lowering, const Tensor *tensor, const Index *at, StepId element,
                StepId counts, FormulaOp combine)
{
    Step store = store_step(lowering, tensor, at, element);
    store.operands[store.operand_count++] = counts;
    store.op = combine;
    store.is_ordered = combine; /* it counts each time, so it must not move out of a loop */
    step_add(&lowering->builder, store);
}

StepId lower_reload(Lowering *lowering, const Tensor *tensor, const Index *at)
{
    Step load = {STEP_LOAD, .dtype = tensor->dtype, .slot = lower_buffer(lowering, tensor, false),
                 .index = lower_address(lowering, tensor, at), .is_ordered = true};
    return step_cast(&lowering->builder, step_add(&lowering->builder, load),
                     element_working_dtype(tensor->dtype));
}

static void store_results(Lowering *lowering, const void *makers, const Index *place)
{
    FOR_EACH (each, (const MakerList *)makers) {
        const Maker *maker = *each;
        const Tensor *tensor = maker_tensor(maker);
        Index *at = lower_indices(lowering, place, tensor->rank);
        for (int d = 0; d < tensor->rank; d++)
            at[d] = size_is(tensor->sizes[d], 1) ? (Index){0} : at[d];
        lower_buffer(lowering, tensor, true); /* a result's comes before those of its operands */
        lowering->builder.node = maker->member->node;
        lower_store(lowering, tensor, at,
                    lower_maker(lowering, tensor) ? lower_element(lowering, tensor, at)
                                                  : lower_result(lowering, maker, at));
    }
}

void lower_nests(Lowering *lowering, const MakerList *makers)
{
    lower_walk(lowering, (ElementWalk){maker_tensor(makers->items[0]), store_results, makers});
}

typedef struct {
    const Tensor *to;
    Datum from;
} Fill;

static void fill_place(Lowering *lowering, const void *state, const Index *at)
{
    const Fill *fill = state;
    lower_store(lowering, fill->to, at,
                fill->from.kind == DATUM_TENSOR
                    ? lower_broadcast(lowering, fill->from.tensor, at, fill->to->rank)
                    : step_constant(&lowering->builder, fill->from, fill->to->dtype));
}

void lower_fill(Lowering *lowering, const Tensor *to, Datum from)
{
    lower_walk(lowering, (ElementWalk){to, fill_place, &(Fill){to, from}});
}

Tensor *lower_temporary(Lowering *lowering, Dtype dtype, const Size *sizes, int rank)
{
    Tensor *tensor = tensor_new(lowering->maker->member->arena, dtype, rank, sizes);
    tensor->storage->size = tensor_span(tensor);
    vec_push(&lowering->kernel->made, tensor);
    return tensor;
}
