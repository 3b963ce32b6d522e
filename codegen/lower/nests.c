/* The nests that store results of one shape. There is one, unless a lowering asks for its loops to
 * be cut, as a cat does at each seam. */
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

static void store_results(Lowering *lowering, const MakerList *makers, const Box *box)
{
    StepBuilder *builder = &lowering->builder;
    int rank = maker_tensor(makers->items[0])->rank;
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
        const Tensor *tensor = maker_tensor(maker);
        int buffer = lower_buffer(lowering, tensor, true);
        builder->node = maker->member->node;
        StepId element = lower_maker(lowering, tensor) ? lower_element(lowering, tensor, at)
                                                       : lower_result(lowering, maker, at);
        step_add(builder, (Step){STEP_STORE,
                                 0,
                                 tensor->dtype,
                                 1,
                                 {element},
                                 buffer,
                                 .index = lower_address(lowering, tensor, at)});
    }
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
        !nest_schedule(&nest, kernel, epilogue_columns(kernel, kernel->nests.count), is_strict))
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

void lower_nests(Lowering *lowering, const MakerList *makers, bool is_strict)
{
    VEC(Box) boxes = {0};
    if (!is_empty(maker_tensor(makers->items[0])))
        vec_push(&boxes, whole_box(maker_tensor(makers->items[0])));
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
