/* Chooses how a nest runs: which loops are outer ones, their order, which of them merge, which
 * goes to the vector lanes, and whether threads pay. A size that is a parameter is taken to be
 * large, so that its value does not change the code. */
#include "codegen/loops/loops.h"

/* The costs are in steps. */
enum { FUNCTION_COST = 16, SCATTERED_COST = 8, TYPICAL_LANES = 8 };

static int sweep_count(const Nest *nest)
{
    int count = 0;
    FOR_EACH (loop, &nest->loops)
        count = MAX(count, loop->sweep);
    return count;
}

/* A loop that no reduction depends on goes inside the reductions, to a last sweep that stores. So
 * does one that is serial. */
static bool find_storing_sweep(Nest *nest, bool is_strict)
{
    uint64_t rows = 0, shared = UINT64_MAX;
    bool reduces = false, scans = false, is_ordered = false;
    FOR_EACH (step, &nest->steps) {
        scans |= step->kind == STEP_SCAN;
        is_ordered |= step->kind == STEP_SCAN || step->is_ordered;
        if (step->kind != STEP_REDUCE)
            continue;
        reduces = true;
        rows |= step->loops;
        shared &= step->loops;
    }
    int sweep = sweep_count(nest) + 1, serial_count = 0;
    for (int i = 0; i < nest->loops.count; i++) {
        Loop *loop = &nest->loops.items[i];
        serial_count += loop->is_serial;
        if (!loop->sweep && (is_ordered ? loop->is_serial : reduces && !(rows >> i & 1)))
            loop->sweep = sweep;
    }
    return !(is_ordered && reduces) && !(scans && serial_count > 1) &&
           !(is_strict && reduces && rows != shared);
}

static int compare_terms(const void *left, const void *right)
{
    const Term *a = left, *b = right;
    return a->loop != b->loop ? a->loop - b->loop : a->step - b->step;
}

void nest_arrange_loops(Nest *nest, const int *order, int count)
{
    Loop old[LOOP_LIMIT];
    int places[LOOP_LIMIT];
    for (int i = 0; i < nest->loops.count; i++) {
        old[i] = nest->loops.items[i];
        places[i] = NO_LOOP;
    }
    for (nest->loops.count = 0; nest->loops.count < count; nest->loops.count++) {
        places[order[nest->loops.count]] = nest->loops.count;
        nest->loops.items[nest->loops.count] = old[order[nest->loops.count]];
    }
    FOR_EACH (step, &nest->steps) {
        Index *index = &step->index;
        int kept = 0;
        for (int i = 0; i < index->count; i++) {
            Term term = index->terms[i];
            if (term.loop == NO_LOOP || (term.loop = places[term.loop]) != NO_LOOP)
                index->terms[kept++] = term;
        }
        if ((index->count = kept) > 1)
            qsort(index->terms, (size_t)kept, sizeof(Term), compare_terms);
        step->slot = step->kind == STEP_SCAN ? places[step->slot] : step->slot;
    }
}

/* Moves a loop to `place`, or drops it if that is NO_LOOP. */
static void move_loop(Nest *nest, int loop, int place)
{
    int order[LOOP_LIMIT], count = 0;
    for (int i = 0; i < nest->loops.count; i++) {
        if (i != loop)
            order[count++] = i;
        if (i == place)
            order[count++] = loop;
    }
    nest_arrange_loops(nest, order, count);
}

/* The stride of the last access along the loop: scattering costs more than gathering. */
static Size leading_stride(const Nest *nest, int loop)
{
    Size stride = size_of(0);
    FOR_EACH (step, &nest->steps) {
        Size own = step_has_access(step) ? index_loop_stride(&step->index, loop) : size_of(0);
        if (!size_is(own, 0) && (size_is(stride, 0) || step->kind == STEP_STORE))
            stride = own;
    }
    return size_magnitude(stride);
}

/* Sweep by sweep, so that memory is walked in order. The loops of an empty sweep are dropped. */
static void order_loops(Nest *nest)
{
    bool is_used[LOOP_LIMIT + 2] = {true};
    FOR_EACH (step, &nest->steps)
        is_used[step->sweep] = true;
    const Loop *loops = nest->loops.items;
    int order[LOOP_LIMIT], count = 0;
    Size strides[LOOP_LIMIT];
    for (int loop = 0; loop < nest->loops.count; loop++) {
        if (!is_used[loops[loop].sweep])
            continue;
        strides[loop] = leading_stride(nest, loop);
        int place = count++;
        for (; place > 0; place--) {
            int before = order[place - 1], gap = loops[before].sweep - loops[loop].sweep;
            bool stays = loops[loop].is_serial && loops[loop].sweep;
            if (gap < 0 || (gap == 0 && (stays || size_le(strides[loop], strides[before]))))
                break;
            order[place] = before;
        }
        order[place] = loop;
    }
    nest_arrange_loops(nest, order, count);
}

static bool continues_inner_loop(const Nest *nest, int outer)
{
    const Loop *loops = nest->loops.items + outer;
    bool continues = loops[0].sweep == loops[1].sweep;
    FOR_EACH (step, &nest->steps)
        continues = continues &&
                    size_eq(index_loop_stride(&step->index, outer),
                            size_mul(index_loop_stride(&step->index, outer + 1), loops[1].extent));
    return continues;
}

static void merge_loops(Nest *nest, Size columns)
{
    for (int outer = nest->loops.count - 2; outer >= 0; outer--) {
        Loop *loops = nest->loops.items + outer;
        bool is_row = outer == nest->loops.count - 2 && size_eq(loops[1].extent, columns);
        if (!is_row && continues_inner_loop(nest, outer)) {
            loops[1].extent = size_mul(loops[0].extent, loops[1].extent);
            move_loop(nest, outer, NO_LOOP);
        }
    }
}

static bool is_scattered(const Nest *nest, const Step *step, int loop)
{
    for (int i = 0; i < step->index.count; i++) {
        const Term *term = &step->index.terms[i];
        if (term->loop == NO_LOOP ? nest->steps.items[term->step].loops >> loop & 1
                                  : term->loop == loop && !size_is(term->stride, 1))
            return true;
    }
    return false;
}

bool step_is_scattered(const Nest *nest, const Step *step)
{
    for (int loop = 0; loop < nest->loops.count; loop++) {
        if (nest->loops.items[loop].is_vector && is_scattered(nest, step, loop))
            return true;
    }
    return false;
}

/* Of the accesses in the innermost loops, if `outer` gets the lanes, or else each sweep does. */
static double cost_of_lanes(const Nest *nest, int outer)
{
    double cost = 0;
    bool has_sweeps = sweep_count(nest) > 0;
    FOR_EACH (step, &nest->steps) {
        if ((!step_has_access(step) && step->kind != STEP_REDUCE) || (has_sweeps && !step->sweep))
            continue;
        int loop = outer != NO_LOOP ? outer : nest_first_loop(nest, step->sweep + 1) - 1;
        Size extent = nest->loops.items[loop].extent;
        double filled = extent.expr ? 1 : fmin((double)size_fix(extent) / TYPICAL_LANES, 1);
        double price = !is_scattered(nest, step, loop) ? 1
                       : step->kind == STEP_STORE      ? 1.5 * SCATTERED_COST
                                                       : SCATTERED_COST;
        cost += price / filled;
    }
    return cost;
}

static void choose_vector_loops(Nest *nest, bool is_for_gpu)
{
    int outer_count = nest_first_loop(nest, 1), best = NO_LOOP;
    bool is_serial = is_for_gpu ? nest_is_sequential(nest) : vec_last(&nest->loops).is_serial;
    bool may_sweep = outer_count < nest->loops.count && !is_serial;
    double least = may_sweep ? cost_of_lanes(nest, NO_LOOP) : 1e30;
    for (int loop = outer_count - 1; loop >= 0; loop--) {
        double cost = cost_of_lanes(nest, loop);
        if (cost < least) {
            least = cost;
            best = loop;
        }
    }
    if (best != NO_LOOP) {
        nest->loops.items[best].is_vector = true;
        move_loop(nest, best, outer_count - 1);
    }
    for (int sweep = 1; best == NO_LOOP && sweep <= sweep_count(nest); sweep++)
        nest->loops.items[nest_first_loop(nest, sweep + 1) - 1].is_vector = true;
}

/* The last loop is the one along which the result is stored. */
static bool choose_tiles(Nest *nest, bool is_for_gpu)
{
    int last = nest->loops.count - 1;
    for (int loop = 0; !sweep_count(nest) && loop < last; loop++) {
        Size extent = nest->loops.items[loop].extent;
        if (is_for_gpu && !extent.expr && size_fix(extent) < TYPICAL_LANES)
            continue; /* most of a patch would be idle */
        FOR_EACH (step, &nest->steps) {
            if (step_is_transposed(nest, step, loop)) {
                if (loop < last - 1)
                    move_loop(nest, loop, last - 1);
                vec_last(&nest->loops).is_vector = true;
                return true;
            }
        }
    }
    return false;
}

static Size estimate_work(const Nest *nest)
{
    Size work = size_of(0);
    for (int sweep = sweep_count(nest); sweep >= 0; sweep--) {
        int cost = 0;
        FOR_EACH (step, &nest->steps) {
            if (step->sweep == sweep && step->kind != STEP_CONSTANT)
                cost += step_is_function(step) ? FUNCTION_COST : 1;
        }
        Size own = sweep ? size_of(cost) : size_grow(work, size_of(cost));
        FOR_EACH (loop, &nest->loops)
            own = loop->sweep == sweep ? size_scale(own, loop->extent) : own;
        work = sweep ? size_grow(work, own) : own;
    }
    return work;
}

/* A reduction waits for its own last result, so it is given several registers to take turns. */
static int choose_width(const Nest *nest)
{
    enum { WIDE = 4, WIDEST = 8, STEP_LIMIT = 64 };
    bool is_open = false, is_short = false, has_doubles = false, fetches = false;
    FOR_EACH (loop, &nest->loops) {
        is_open |= loop->is_vector && loop->extent.expr;
        is_short |= loop->is_vector && !loop->extent.expr &&
                    size_fix(loop->extent) < (int64_t)WIDE * TYPICAL_LANES;
    }
    FOR_EACH (step, &nest->steps) {
        /* Few machines can mask or gather those, and each lane then takes a branch. */
        if (step_has_access(step) && dtype_size(step->dtype) < 4 &&
            (is_open || step_is_scattered(nest, step)))
            return 1;
        has_doubles |= step->dtype == DTYPE_DOUBLE;
        fetches |= step->kind == STEP_FETCH && step->varies && !step_is_scattered(nest, step);
    }
    if (is_short && !fetches)
        return 1;
    if (nest_is_banded(nest) && has_doubles)
        return 2; /* Floats that are summed in Doubles then still fill their registers */
    if (!sweep_count(nest) || nest->steps.count > STEP_LIMIT + fetches * STEP_LIMIT)
        return 1;
    return fetches ? WIDEST : WIDE; /* a gathered row is best visited once */
}

static void ensure_outer_loop(Nest *nest)
{
    FOR_EACH (loop, &nest->loops) {
        if (!loop->sweep)
            return;
    }
    vec_push(&nest->loops, (Loop){size_of(1)});
}

bool nest_choose_tactics(Nest *nest, Arena *arena)
{
    bool fits = nest_place(nest, arena);
    nest->work = size_exceeds(nest->loops.items[0].extent, 1) ? estimate_work(nest) : size_of(0);
    nest->tactics.width = choose_width(nest);
    nest->tactics.is_parallel = nest_pays_for_threads(nest);
    return fits;
}

bool nest_schedule(Nest *nest, Kernel *kernel, Size columns, bool is_strict)
{
    Arena *arena = &kernel->arena;
    if (!nest_place(nest, arena) || !find_storing_sweep(nest, is_strict) ||
        !nest_place(nest, arena))
        return false;
    ensure_outer_loop(nest);
    order_loops(nest);
    merge_loops(nest, columns);
    nest_place(nest, arena);
    if (!kernel->is_for_gpu)
        nest_stash(nest, arena);
    nest->tactics.is_tiled = choose_tiles(nest, kernel->is_for_gpu);
    if (!nest->tactics.is_tiled)
        choose_vector_loops(nest, kernel->is_for_gpu);
    return nest_choose_tactics(nest, arena);
}
