/* A softmax would compute each exp twice: for the sum, and again to store the quotient. The first
 * sweep can leave it in the row of the result instead, where the second finds it in the cache. */
#include "codegen/loops/steps.h"

static bool have_same_loops(const Nest *nest, int sweep, int other)
{
    int first = nest_first_loop(nest, sweep), other_first = nest_first_loop(nest, other);
    int count = nest_first_loop(nest, sweep + 1) - first;
    bool same = count == nest_first_loop(nest, other + 1) - other_first;
    for (int i = 0; same && i < count; i++)
        same = size_same(nest->loops.items[first + i].extent,
                         nest->loops.items[other_first + i].extent);
    return same;
}

/* The step as it would be in the sweep `to`, which has the same loops as its own. */
static Step moved_to_sweep(const Nest *nest, Arena *arena, Step step, int to)
{
    int shift = nest_first_loop(nest, to) - nest_first_loop(nest, step.sweep);
    Index *index = &step.index;
    if (index->count)
        index->terms = arena_copy(arena, index->terms, sizeof(Term) * (size_t)index->count);
    for (int i = 0; i < index->count; i++) {
        Term *term = &index->terms[i];
        if (term->loop != NO_LOOP && nest->loops.items[term->loop].sweep)
            term->loop += shift;
    }
    return step;
}

typedef struct {
    StepId early, late; /* -1 for none */
} Twins;

/* The last value of that dtype that both sweeps compute, and that it takes a function to make. */
static Twins find_twins(const Nest *nest, Arena *arena, int early, int late, Dtype dtype)
{
    Nest merged = {0};
    StepBuilder builder = {&merged, arena};
    StepId *numbers = NEW(StepId, nest->steps.count), *firsts = NEW(StepId, nest->steps.count);
    bool *is_costly = NEW(bool, nest->steps.count);
    Twins twins = {-1, -1};
    for (StepId id = 0; id < nest->steps.count; id++) {
        const Step *step = &nest->steps.items[id];
        int known = merged.steps.count;
        Step same = step->sweep == late ? moved_to_sweep(nest, arena, *step, early) : *step;
        numbers[id] = step_add(&builder, step_renamed(arena, same, numbers));
        is_costly[id] = step->sweep == late && step_is_function(step);
        for (int i = 0; i < step->operand_count; i++)
            is_costly[id] |= is_costly[step->operands[i]];
        if (numbers[id] == known)
            firsts[known] = id;
        else if (is_costly[id] && step->dtype == dtype)
            twins = (Twins){firsts[numbers[id]], id};
    }
    free(numbers);
    free(firsts);
    free(is_costly);
    step_builder_free(&builder);
    nest_free(&merged);
    return twins;
}

void nest_stash(Nest *nest, Arena *arena)
{
    if (!nest->steps.count || vec_last(&nest->steps).kind != STEP_STORE)
        return;
    Step store = vec_last(&nest->steps);
    for (int early = store.sweep - 1; early > 0; early--) {
        if (!have_same_loops(nest, early, store.sweep))
            continue;
        Twins twins = find_twins(nest, arena, early, store.sweep, store.dtype);
        if (twins.late < 0)
            continue;
        Step *late = &nest->steps.items[twins.late];
        *late = (Step){STEP_LOAD, .dtype = store.dtype, .slot = store.slot, .index = store.index,
                       .node = late->node};
        store.operands[0] = twins.early;
        vec_push(&nest->steps, moved_to_sweep(nest, arena, store, early));
        nest_place(nest, arena);
        return;
    }
}
