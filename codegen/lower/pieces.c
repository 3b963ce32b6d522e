/* The nests that a cut has made of one walk, as at the seams of a cat. Each stores places of its
 * own, so they may run in any order. */
#include "codegen/lower/passes.h"

enum { PIECE_LIMIT = LOOP_LIMIT / 2 };
enum { JOINED_STEP_LIMIT = 256 }; /* more would take too many of a thread's registers */

static bool are_pieces(const Nest *a, const Nest *b)
{
    return a->walk && a->walk == b->walk && nest_is_plain(a) && nest_is_plain(b);
}

/* Whether it reads what the other has stored, so that only their order tells its result. */
static bool needs(const Kernel *kernel, const Nest *nest, const Nest *other)
{
    FOR_EACH (step, &nest->steps) {
        if (step->kind == STEP_LOAD &&
            nest_use(kernel, other, kernel->buffers.items[step->slot].storage) == USE_WRITES)
            return true;
    }
    return false;
}

static bool can_swap(const Kernel *kernel, const Nest *a, const Nest *b)
{
    return are_pieces(a, b) ? !needs(kernel, a, b) && !needs(kernel, b, a)
                            : !nests_conflict(kernel, a, b);
}

void pass_clear_way(Kernel *kernel)
{
    Nest *nests = kernel->nests.items;
    int routine = kernel->nests.count - 1;
    while (routine >= 0 && !nests[routine].routine)
        routine--;
    for (int i = routine + 1; routine >= 0 && i < kernel->nests.count; i++) {
        Nest nest = nests[i];
        bool passes = true;
        for (int other = routine; passes && other < i; other++)
            passes = can_swap(kernel, &nest, &nests[other]);
        if (passes) {
            memmove(nests + routine + 1, nests + routine, sizeof nest * (size_t)(i - routine));
            nests[routine++] = nest;
        }
    }
}

static bool fills_rows(const Nest *nest)
{
    return nest->loops.count > 1 && !vec_last(&nest->loops).sweep && !nest->is_epilogue &&
           !nest->tactics.is_tiled && !nest_is_banded(nest) &&
           nest->loops.count + PIECE_LIMIT < LOOP_LIMIT;
}

static bool fill_same_rows(const Kernel *kernel, const Nest *a, const Nest *b)
{
    bool same = are_pieces(a, b) && fills_rows(a) && fills_rows(b) &&
                a->loops.count == b->loops.count && can_swap(kernel, a, b);
    for (int i = 0; same && i < a->loops.count - 1; i++)
        same = size_same(a->loops.items[i].extent, b->loops.items[i].extent);
    return same;
}

/* The last loop of each becomes a sweep. */
static Nest join_pieces(Nest *pieces, int count, Arena *arena)
{
    Nest whole = {0};
    StepBuilder builder = {&whole, arena};
    int last = pieces->loops.count - 1;
    for (int loop = 0; loop < last; loop++)
        vec_push(&whole.loops, pieces->loops.items[loop]);
    for (int i = 0; i < count; i++) {
        StepId *renamed = ARENA_NEW(arena, StepId, pieces[i].steps.count);
        vec_push(&whole.loops,
                 (Loop){pieces[i].loops.items[last].extent, i + 1, .is_vector = true});
        for (StepId id = 0; id < pieces[i].steps.count; id++) {
            Step *step = &pieces[i].steps.items[id];
            for (int term = 0; term < step->index.count; term++)
                step->index.terms[term].loop += step->index.terms[term].loop == last ? i : 0;
            renamed[id] = step_copy(&builder, step, renamed);
        }
        nest_free(&pieces[i]);
    }
    step_builder_free(&builder);
    nest_choose_tactics(&whole, arena);
    whole.tactics.width = 1;
    return whole;
}

void pass_join_pieces(Kernel *kernel)
{
    Nest *nests = kernel->nests.items;
    int kept = 0;
    for (int first = 0, count; first < kernel->nests.count; first += count) {
        for (count = 1; first + count < kernel->nests.count && count < PIECE_LIMIT &&
                        fill_same_rows(kernel, nests + first, nests + first + count);)
            count++;
        Nest nest = count > 1 ? join_pieces(nests + first, count, &kernel->arena) : nests[first];
        nests[kept++] = nest;
    }
    kernel->nests.count = kept;
}

static bool is_ordered(const Nest *nest)
{
    FOR_EACH (step, &nest->steps) {
        if (step->is_ordered)
            return true;
    }
    return false;
}

static bool have_same_loops(const Nest *a, const Nest *b)
{
    bool same = nest_is_plain(a) && nest_is_plain(b) && a->loops.count == b->loops.count &&
                !is_ordered(a) && !is_ordered(b) && !nest_is_copy(a) && !nest_is_copy(b) &&
                a->tactics.is_tiled == b->tactics.is_tiled;
    for (int i = 0; same && i < a->loops.count; i++) {
        const Loop *left = &a->loops.items[i], *right = &b->loops.items[i];
        same = !left->sweep && !right->sweep && left->is_vector == right->is_vector &&
               size_same(left->extent, right->extent);
    }
    return same;
}

/* What both load is then loaded once, as the halves of a rotated vector are. */
static Nest join_alike(Nest *first, Nest *second, Arena *arena)
{
    Nest whole = {.tactics = first->tactics, .walk = first->walk == second->walk ? first->walk : 0};
    StepBuilder builder = {&whole, arena};
    FOR_EACH (loop, &first->loops)
        vec_push(&whole.loops, *loop);
    Nest *parts[] = {first, second};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        StepId *renamed = ARENA_NEW(arena, StepId, parts[i]->steps.count);
        for (StepId id = 0; id < parts[i]->steps.count; id++)
            renamed[id] = step_copy(&builder, &parts[i]->steps.items[id], renamed);
        nest_free(parts[i]);
    }
    step_builder_free(&builder);
    nest_choose_tactics(&whole, arena);
    return whole;
}

void pass_join_alike(Kernel *kernel)
{
    Nest *nests = kernel->nests.items;
    int kept = 0;
    for (Nest *nest = nests; nest < nests + kernel->nests.count; nest++) {
        Nest *last = kept ? &nests[kept - 1] : NULL;
        if (last && have_same_loops(last, nest) && can_swap(kernel, last, nest) &&
            last->steps.count + nest->steps.count <= JOINED_STEP_LIMIT)
            *last = join_alike(last, nest, &kernel->arena);
        else
            nests[kept++] = *nest;
    }
    kernel->nests.count = kept;
}
