/* A reduction of a whole tensor, as a loss or a gradient's norm is, has no outer loop for threads
 * to share. So one nest reduces equal shares of it, and the next those and the few elements left
 * over. The shares do not hang on the number of threads. */
#include "codegen/lower/passes.h"

enum { SHARES = 64, LONGEST_ALONE = 1 << 14 };
enum { OUTER, ROW, TOTALS }; /* the loops */

static bool reduces_one_long_row(const Nest *nest)
{
    const Loop *loops = nest->loops.items;
    if (!nest_is_plain(nest) || nest->loops.count != 2 || !loops[ROW].sweep ||
        !loops[ROW].is_vector || size_exceeds(loops[OUTER].extent, 1))
        return false;
    FOR_EACH (step, &nest->steps) {
        if (step->sweep && step_has_effect(step))
            return false;
    }
    return size_exceeds(loops[ROW].extent, LONGEST_ALONE);
}

/* A copy of the step for a row that starts at `start`. */
static StepId copy_from(StepBuilder *builder, const Step *step, const StepId *renamed, Index start)
{
    Step copy = step_renamed(builder->arena, *step, renamed);
    Size stride = index_loop_stride(&copy.index, ROW);
    if (!size_is(stride, 0))
        copy.index = index_add(builder, copy.index, start, stride);
    builder->node = step->node;
    return step_add(builder, copy);
}

/* Gives the nest that reduces the shares, and leaves the rest to this one. */
static Nest share_out(Lowering *lowering, Nest *nest)
{
    Arena *arena = &lowering->kernel->arena;
    Nest shares = {0}, rest = {.loops = nest->loops};
    StepBuilder early = {&shares, arena}, late = {&rest, arena};
    Size count = size_of(SHARES), whole = nest->loops.items[ROW].extent,
         length = size_floor_div(whole, count), shared = size_mul(length, count);
    vec_push(&shares.loops, (Loop){count});
    vec_push(&shares.loops, (Loop){length, 1, .is_vector = true});
    rest.loops.items[ROW].extent = size_sub(whole, shared);
    vec_push(&rest.loops, (Loop){count, 2, .is_vector = true});
    Index start = index_add(&early, (Index){0}, index_of_loop(&early, OUTER), length);
    StepId *in_shares = ARENA_NEW(arena, StepId, nest->steps.count);
    StepId *in_rest = ARENA_NEW(arena, StepId, nest->steps.count);
    for (StepId id = 0; id < nest->steps.count; id++) {
        const Step *step = &nest->steps.items[id];
        if (!step_has_effect(step))
            in_shares[id] = copy_from(&early, step, in_shares, start);
        in_rest[id] = copy_from(&late, step, in_rest, index_fixed(shared));
        if (step->kind != STEP_REDUCE)
            continue;
        Step partial = pass_scratch(lowering, &shares, 1 << OUTER, OUTER, step->dtype),
             total = *step;
        step_add(&early, step_storing(partial, in_shares[id]));
        partial.index = index_of_loop(&late, TOTALS);
        total.operands[0] = step_add(&late, partial);
        total.slot = 2;
        in_rest[id] = step_apply(&late, step->op, step_add(&late, total), in_rest[id]);
    }
    step_builder_free(&early);
    step_builder_free(&late);
    vec_free(&nest->steps);
    *nest = rest;
    nest_choose_tactics(nest, arena);
    nest->tactics.width = 1;
    nest_choose_tactics(&shares, arena);
    return shares;
}

void pass_share(Lowering *lowering)
{
    Kernel *kernel = lowering->kernel;
    for (int i = 0; i < kernel->nests.count; i++) {
        if (reduces_one_long_row(&kernel->nests.items[i])) {
            Nest shares = share_out(lowering, &kernel->nests.items[i]);
            pass_insert(kernel, i++, shares);
        }
    }
}
