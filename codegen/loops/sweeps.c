/* Sweeps over the same row, of which neither needs the other's result, become one. A norm's
 * gradient then reads its operands once for all of its sums. */
#include "codegen/loops/sweeps.h"

#include "codegen/loops/steps.h"

/* The loops of a sweep are neighbours. */
typedef struct {
    int first, count;
} LoopRun;

static LoopRun find_loops(const Nest *nest, int sweep)
{
    LoopRun run = {0};
    for (int loop = nest->loops.count - 1; loop >= 0; loop--) {
        if (nest->loops.items[loop].sweep == sweep)
            run = (LoopRun){loop, run.count + 1};
    }
    return run;
}

static bool have_same_extents(const Nest *nest, LoopRun a, LoopRun b)
{
    bool same = a.count == b.count;
    for (int i = 0; same && i < a.count; i++)
        same =
            size_same(nest->loops.items[a.first + i].extent, nest->loops.items[b.first + i].extent);
    return same;
}

/* Whether the steps of `later` need nothing from `sweep`, or from any that runs after it. */
static bool could_run_in(const Nest *nest, int later, int sweep)
{
    bool *waits = NEW(bool, nest->steps.count + 1), could = true;
    for (StepId id = 0; could && id < nest->steps.count; id++) {
        const Step *step = &nest->steps.items[id];
        waits[id] = step->sweep >= sweep && step->sweep != later;
        for (int i = 0; i < step_source_count(step); i++)
            waits[id] |= step_source(step, i) >= 0 && waits[step_source(step, i)];
        could = step->sweep != later || !waits[id];
    }
    free(waits);
    return could;
}

static void move_into(Nest *nest, int later, int sweep)
{
    int shift = find_loops(nest, sweep).first - find_loops(nest, later).first;
    FOR_EACH (step, &nest->steps) {
        if (step->kind == STEP_REDUCE && step->slot == later)
            step->slot = sweep;
        for (Term *term = step->index.terms; term < step->index.terms + step->index.count; term++) {
            if (term->loop != NO_LOOP && nest->loops.items[term->loop].sweep == later)
                term->loop += shift;
        }
    }
}

static bool join_two(Nest *nest)
{
    const Step *end = nest->steps.items + nest->steps.count;
    FOR_EACH (a, &nest->steps) {
        for (const Step *b = a + 1; a->kind == STEP_REDUCE && b < end; b++) {
            if (b->kind == STEP_REDUCE && a->slot < b->slot && a->loops == b->loops &&
                have_same_extents(nest, find_loops(nest, a->slot), find_loops(nest, b->slot)) &&
                could_run_in(nest, b->slot, a->slot)) {
                move_into(nest, b->slot, a->slot);
                return true;
            }
        }
    }
    return false;
}

void nest_join_sweeps(Nest *nest, Arena *arena)
{
    int count = 0;
    FOR_EACH (step, &nest->steps)
        count += step->kind == STEP_REDUCE;
    while (count > 1 && nest_place(nest, arena) && join_two(nest))
        count--;
}
