/* Values that a nest of their own computes beforehand, for another to load. A batch norm would
 * otherwise take a root for every pixel, and not one for each channel. */
#include "codegen/lower/passes.h"

/* It pays for a value that would be computed this often. */
enum { LEAST_REPEATS = 8 };

Step pass_scratch(Lowering *lowering, Nest *nest, uint64_t loops, int inner, Dtype dtype)
{
    StepBuilder builder = {nest, &lowering->kernel->arena};
    Index index = index_of_loop(&builder, inner);
    Size count = nest->loops.items[inner].extent;
    for (int loop = nest->loops.count - 1; loop >= 0; loop--) {
        if (loop != inner && loops >> loop & 1) {
            index = index_add(&builder, index, index_of_loop(&builder, loop), count);
            count = size_mul(count, nest->loops.items[loop].extent);
        }
    }
    int slot = lower_buffer(lowering, lower_temporary(lowering, dtype, &count, 1), true);
    return (Step){STEP_LOAD, .dtype = dtype, .slot = slot, .index = index};
}

void pass_insert(Kernel *kernel, int place, Nest nest)
{
    vec_push(&kernel->nests, nest);
    Nest *nests = kernel->nests.items;
    memmove(nests + place + 1, nests + place,
            sizeof(Nest) * (size_t)(kernel->nests.count - 1 - place));
    nests[place] = nest;
}

StepId *pass_copy_values(StepBuilder *builder, const Nest *from)
{
    StepId *renamed = ARENA_NEW(builder->arena, StepId, from->steps.count);
    FOR_EACH (loop, &from->loops)
        vec_push(&builder->nest->loops, (Loop){loop->extent, loop->sweep});
    for (StepId id = 0; id < from->steps.count; id++) {
        const Step *step = &from->steps.items[id];
        if (!step_has_effect(step))
            renamed[id] = step_copy(builder, step, renamed);
    }
    return renamed;
}

Nest pass_set_aside(Lowering *lowering, Nest *nest, const bool *is_chosen, uint64_t loops)
{
    Kernel *kernel = lowering->kernel;
    Nest aside = {0};
    StepBuilder builder = {&aside, &kernel->arena};
    const StepId *renamed = pass_copy_values(&builder, nest);
    for (StepId id = 0; id < nest->steps.count; id++) {
        Step *step = &nest->steps.items[id];
        if (!is_chosen[id])
            continue;
        builder.node = step->node;
        *step = pass_scratch(lowering, nest, loops, 63 - __builtin_clzll(loops), step->dtype);
        step->node = builder.node;
        step_add(&builder, step_storing(step_renamed(builder.arena, *step, NULL), renamed[id]));
    }
    step_builder_free(&builder);
    nest_place(nest, &kernel->arena);
    nest_place(&aside, &kernel->arena);
    int order[LOOP_LIMIT], count = 0;
    for (int loop = 0; loop < aside.loops.count; loop++) {
        if (loops >> loop & 1 || aside.loops.items[loop].sweep)
            order[count++] = loop;
    }
    nest_arrange_loops(&aside, order, count);
    nest_schedule(&aside, kernel, size_of(0), false);
    return aside;
}

static bool is_slow(const Step *step)
{
    return step_is_function(step) ||
           (step->kind == STEP_APPLY && (step->op == FORMULA_DIV || step->op == FORMULA_FLOOR_DIV ||
                                         step->op == FORMULA_TRUNC_DIV));
}

/* A size that is a parameter is taken to be large. */
static bool is_repeated(const Nest *nest, const Step *step)
{
    double repeats = 1;
    for (int loop = 0; loop < nest->loops.count; loop++) {
        Size extent = nest->loops.items[loop].extent;
        if (!(step->loops >> loop & 1))
            repeats *= extent.expr ? LEAST_REPEATS : (double)size_fix(extent);
    }
    return step->varies && repeats >= LEAST_REPEATS;
}

/* The costly values, of one set of loops, that steps in more loops read. Gives the set, or 0. */
static uint64_t choose_repeated(const Nest *nest, bool *is_chosen)
{
    bool *is_costly = NEW(bool, nest->steps.count);
    uint64_t loops = 0;
    for (StepId id = 0; id < nest->steps.count; id++) {
        const Step *step = &nest->steps.items[id];
        is_chosen[id] = false;
        is_costly[id] = step->varies && is_slow(step);
        for (int i = 0; i < step_source_count(step); i++) {
            StepId from = step_source(step, i);
            const Step *source = from >= 0 && is_costly[from] ? &nest->steps.items[from] : NULL;
            is_costly[id] |= source && source->loops == step->loops;
            if (source && source->loops != step->loops && is_repeated(nest, source) &&
                (!loops || loops == source->loops)) {
                loops = source->loops;
                is_chosen[from] = true;
            }
        }
    }
    free(is_costly);
    return loops;
}

void pass_hoist(Lowering *lowering)
{
    Kernel *kernel = lowering->kernel;
    for (int i = 0; i < kernel->nests.count; i++) {
        Nest *nest = &kernel->nests.items[i];
        if (!nest_is_plain(nest) || vec_last(&nest->loops).sweep)
            continue;
        bool *is_chosen = NEW(bool, nest->steps.count);
        uint64_t loops = choose_repeated(nest, is_chosen);
        if (loops) {
            /* As early as it can be, so that it does not part a routine from its epilogue. */
            Nest aside = pass_set_aside(lowering, nest, is_chosen, loops);
            nest_choose_tactics(nest, &kernel->arena);
            int place = i;
            while (place > 0 && !nests_conflict(kernel, &aside, &kernel->nests.items[place - 1]))
                place--;
            pass_insert(kernel, place, aside);
        }
        free(is_chosen);
    }
}
