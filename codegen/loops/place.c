/* Where each step of a nest runs: as far out, and as early, as what it depends on allows. */
#include "codegen/loops/steps.h"

static uint64_t loops_of_sweep(const Nest *nest, int sweep)
{
    uint64_t loops = 0;
    for (int loop = 0; loop < nest->loops.count; loop++)
        loops |= (uint64_t)(nest->loops.items[loop].sweep == sweep) << loop;
    return loops;
}

static bool *find_needed(const Nest *nest)
{
    bool *is_needed = NEW(bool, nest->steps.count + 1);
    for (StepId id = nest->steps.count - 1; id >= 0; id--) {
        const Step *step = &nest->steps.items[id];
        is_needed[id] |= step_has_effect(step);
        for (int i = 0; is_needed[id] && i < step_source_count(step); i++) {
            if (step_source(step, i) >= 0)
                is_needed[step_source(step, i)] = true;
        }
    }
    return is_needed;
}

static bool locate(const Nest *nest, Step *step)
{
    uint64_t loops = step->kind == STEP_SCAN ? UINT64_C(1) << step->slot : 0;
    for (int loop = 0; step->is_ordered && loop < nest->loops.count; loop++)
        loops |= (uint64_t)nest->loops.items[loop].is_serial << loop;
    for (int i = 0; i < step_source_count(step); i++) {
        StepId source = step_source(step, i);
        loops |= source >= 0 ? nest->steps.items[source].loops : 0;
    }
    for (int i = 0; i < step->index.count; i++) {
        int loop = step->index.terms[i].loop;
        loops |= loop >= 0 ? UINT64_C(1) << loop : 0;
    }
    uint64_t swept = step->kind == STEP_REDUCE ? loops_of_sweep(nest, step->slot) : 0;
    step->loops = loops & ~swept;
    step->sweep = swept ? step->slot : 0;
    step->varies = false;
    for (; loops; loops &= loops - 1) {
        int at = __builtin_ctzll(loops);
        const Loop *loop = &nest->loops.items[at];
        if (loop->sweep && step->sweep && loop->sweep != step->sweep)
            return false;
        step->sweep = MAX(step->sweep, loop->sweep);
        step->varies |= loop->is_vector && !(swept >> at & 1);
    }
    return true;
}

typedef struct {
    int phase; /* twice the number of the sweep that it runs in; one more if it runs after that */
    StepId id;
} Turn;

static int compare_turns(const void *left, const void *right)
{
    const Turn *a = left, *b = right;
    return a->phase != b->phase ? a->phase - b->phase : a->id - b->id;
}

/* Before any sweep, those that are the same in every lane go first. */
static int phase_of(const Nest *nest, const Step *step, const int *phases)
{
    int phase = step->sweep ? 2 * step->sweep : step->varies;
    for (int i = 0; !step->sweep && i < step_source_count(step); i++) {
        StepId source = step_source(step, i);
        if (source >= 0)
            phase = MAX(phase, phases[source] + (nest->steps.items[source].sweep != 0));
    }
    return phase;
}

/* A sweep may need the result of another, so they are numbered in the order in which they end. */
static void number_sweeps(Nest *nest, const bool *is_needed)
{
    int numbers[LOOP_LIMIT + 2] = {0}, count = 0;
    for (StepId id = 0; id < nest->steps.count; id++) {
        Step *step = &nest->steps.items[id];
        if (is_needed[id] && step->kind == STEP_REDUCE && !numbers[step->slot])
            numbers[step->slot] = ++count;
    }
    for (StepId id = 0; id < nest->steps.count; id++) {
        Step *step = &nest->steps.items[id];
        if (is_needed[id] && step->sweep && !numbers[step->sweep])
            numbers[step->sweep] = ++count;
    }
    FOR_EACH (loop, &nest->loops) {
        if (loop->sweep && !numbers[loop->sweep])
            numbers[loop->sweep] = ++count;
        loop->sweep = numbers[loop->sweep];
    }
    FOR_EACH (step, &nest->steps) {
        step->sweep = numbers[step->sweep];
        step->slot = step->kind == STEP_REDUCE ? step->sweep : step->slot;
    }
}

static void sort_steps(Nest *nest, Arena *arena, const bool *is_needed)
{
    VEC(Turn) turns = {0};
    int *phases = NEW(int, nest->steps.count + 1);
    for (StepId id = 0; id < nest->steps.count; id++) {
        if (is_needed[id])
            vec_push(&turns,
                     (Turn){phases[id] = phase_of(nest, &nest->steps.items[id], phases), id});
    }
    vec_sort(&turns, compare_turns);
    StepId *renamed = phases;
    Nest sorted = {0};
    FOR_EACH (turn, &turns) {
        renamed[turn->id] = sorted.steps.count;
        vec_push(&sorted.steps, step_renamed(arena, nest->steps.items[turn->id], renamed));
    }
    vec_free(&nest->steps);
    nest->steps = sorted.steps;
    vec_free(&turns);
    free(phases);
}

bool nest_place(Nest *nest, Arena *arena)
{
    bool *is_needed = find_needed(nest), fits = true;
    for (StepId id = 0; fits && id < nest->steps.count; id++)
        fits = !is_needed[id] || locate(nest, &nest->steps.items[id]);
    if (fits) {
        number_sweeps(nest, is_needed);
        sort_steps(nest, arena, is_needed);
    }
    free(is_needed);
    return fits;
}
