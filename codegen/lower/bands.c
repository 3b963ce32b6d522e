/* Long reductions down columns, as a bias's gradient is. With the lanes across a few columns and
 * the sweep down all the rows, memory would be read in short pieces that lie far apart, and threads
 * could only share the columns.
 *
 * So one nest walks the tensor in order, and folds each band of BAND_ROWS rows into a row of a
 * temporary. The reduction then goes down those. The bands do not hang on the number of threads. */
#include "codegen/lower/passes.h"

/* Sweeps that follow one another find shorter columns than the second in the cache. */
enum { LEAST_ROWS = 2 * BAND_ROWS, LEAST_ROWS_SWEPT_AGAIN = 2048 };

static uint64_t first_loops(int count)
{
    return (UINT64_C(1) << count) - 1;
}

/* Whether it loads another element in each iteration of the first sweep, as a product or a window
 * does not. */
static bool streams(const Nest *nest, const Step *step)
{
    int count = nest_first_loop(nest, 2);
    if (step->kind != STEP_LOAD || step->loops != first_loops(count) ||
        !size_is(index_loop_stride(&step->index, nest_first_loop(nest, 1) - 1), 1))
        return false;
    Size iterations = size_of(1), span = size_of(1);
    for (int loop = 0; loop < count; loop++) {
        Size extent = nest->loops.items[loop].extent;
        iterations = size_mul(iterations, extent);
        span = size_add(span, size_mul(size_sub(extent, size_of(1)),
                                       size_magnitude(index_loop_stride(&step->index, loop))));
    }
    return size_le(iterations, span);
}

/* False of a reduction that is the same along some outer loop. */
static bool reduces_each_row(const Nest *nest, const Step *step)
{
    bool has_rows = size_exceeds(nest->loops.items[0].extent, 1);
    return step->kind != STEP_REDUCE ||
           step->loops == first_loops(has_rows ? nest_first_loop(nest, 1) : 0);
}

static bool has_long_columns(const Nest *nest)
{
    int outer_count = nest_first_loop(nest, 1), sweep_count = 0;
    if (!nest_is_plain(nest) || !nest->loops.items[outer_count - 1].is_vector)
        return false;
    bool reduces = false;
    FOR_EACH (step, &nest->steps) {
        if ((step_has_effect(step) && step->kind != STEP_STORE) || !reduces_each_row(nest, step))
            return false;
        reduces |= step->kind == STEP_REDUCE;
        sweep_count = MAX(sweep_count, step->sweep);
    }
    if (!reduces || size_lt(nest->loops.items[nest_first_loop(nest, 2) - 1].extent,
                            size_of(sweep_count > 1 ? LEAST_ROWS_SWEPT_AGAIN : LEAST_ROWS)))
        return false;
    FOR_EACH (step, &nest->steps) {
        if (streams(nest, step))
            return true;
    }
    return false;
}

static bool is_first_reduction(const Step *step)
{
    return step->kind == STEP_REDUCE && step->sweep == 1;
}

/* Folds the row that the counter of `rows` names into its band's place in `partial`. */
static void fold_row(StepBuilder *builder, const Step *reduce, StepId element, Step partial,
                     int rows)
{
    StepId row = index_step(builder, index_of_loop(builder, rows));
    partial = step_renamed(builder->arena, partial, NULL);
    for (Term *term = partial.index.terms; term < partial.index.terms + partial.index.count;
         term++) {
        if (term->loop == rows)
            *term = (Term){NO_LOOP, step_with(builder, FORMULA_SHR, row, __builtin_ctz(BAND_ROWS)),
                           term->stride, term->count};
    }
    StepId is_first =
        step_with(builder, FORMULA_EQ, step_with(builder, FORMULA_AND, row, BAND_ROWS - 1), 0);
    StepId total =
        step_select(builder, is_first, step_constant(builder, reduce->number, reduce->dtype),
                    step_add(builder, partial));
    step_add(builder, step_storing(step_renamed(builder->arena, partial, NULL),
                                   step_apply(builder, reduce->op, total, element)));
}

/* The first sweep goes outside the loop that has the lanes, and the later ones are dropped. */
static void schedule_bands(Nest *bands, Arena *arena)
{
    int columns = nest_first_loop(bands, 1) - 1, count = nest_first_loop(bands, 2);
    int order[LOOP_LIMIT];
    for (int i = 0; i < count; i++) {
        order[i] = i < columns ? i : i + 1 < count ? i + 1 : columns;
        bands->loops.items[i].sweep = 0;
    }
    bands->loops.items[columns].is_vector = true;
    bands->loops.items[count - 1].is_banded = true;
    nest_place(bands, arena);
    nest_arrange_loops(bands, order, count);
    nest_choose_tactics(bands, arena);
}

/* Gives the nest that folds the bands of the first sweep, which from now on goes over those. */
static Nest split_sweep(Lowering *lowering, Nest *nest)
{
    Arena *arena = &lowering->kernel->arena;
    Nest bands = {0}, rest = {.loops = nest->loops};
    StepBuilder early = {&bands, arena}, late = {&rest, arena};
    const StepId *in_bands = pass_copy_values(&early, nest);
    StepId *in_rest = ARENA_NEW(arena, StepId, nest->steps.count);
    int rows = nest_first_loop(nest, 2) - 1, columns = nest_first_loop(nest, 1) - 1;
    Size *extent = &rest.loops.items[rows].extent;
    *extent = size_ceil_div(*extent, size_of(BAND_ROWS));
    for (StepId id = 0; id < nest->steps.count; id++) {
        Step step = nest->steps.items[id];
        early.node = late.node = step.node;
        if (step.kind == STEP_STORE && step.sweep == 1) {
            step_copy(&early, &step, in_bands);
        } else if (is_first_reduction(&step)) {
            Step partial =
                pass_scratch(lowering, &rest, first_loops(rows + 1), columns, step.dtype);
            fold_row(&early, &step, in_bands[step.operands[0]], partial, rows);
            step.operands[0] = step_add(&late, partial);
            in_rest[id] = step_add(&late, step);
        } else {
            in_rest[id] = step_copy(&late, &step, in_rest);
        }
    }
    step_builder_free(&early);
    step_builder_free(&late);
    vec_free(&nest->steps);
    *nest = rest;
    nest_choose_tactics(nest, arena);
    schedule_bands(&bands, arena);
    return bands;
}

/* Gives the nest that ends the first sweep's reductions. The later sweeps are scheduled anew. */
static Nest part_from_later_sweeps(Lowering *lowering, Nest *nest)
{
    bool *is_chosen = NEW(bool, nest->steps.count), reduces[LOOP_LIMIT + 2] = {0};
    for (StepId id = 0; id < nest->steps.count; id++)
        is_chosen[id] = is_first_reduction(&nest->steps.items[id]);
    int last = vec_last(&nest->steps).sweep;
    FOR_EACH (step, &nest->steps)
        reduces[step->sweep] |= step->kind == STEP_REDUCE;
    FOR_EACH (loop, &nest->loops)
        loop->is_vector = false;
    int outer_count = nest_first_loop(nest, 1);
    FOR_EACH (loop, &nest->loops)
        loop->sweep = loop->sweep == last && !reduces[last] ? 0 : loop->sweep;
    Nest totals = pass_set_aside(lowering, nest, is_chosen, first_loops(outer_count));
    free(is_chosen);
    nest_schedule(nest, lowering->kernel, size_of(0), false);
    return totals;
}

static bool have_same_loops(const Nest *a, const Nest *b)
{
    bool same = nest_is_plain(a) && nest_is_plain(b) && a->loops.count == b->loops.count &&
                !a->tactics.is_tiled && !b->tactics.is_tiled;
    for (int i = 0; same && i < a->loops.count; i++) {
        const Loop *left = &a->loops.items[i], *right = &b->loops.items[i];
        same = left->is_vector == right->is_vector && !left->sweep && !right->sweep &&
               size_eq(left->extent, right->extent);
    }
    return same;
}

/* The step of `first` that stores the very element that the load takes, or NULL. */
static const Step *find_feeder(const Nest *first, const Step *load)
{
    for (int i = 0; i < load->index.count; i++) {
        if (load->index.terms[i].loop == NO_LOOP)
            return NULL;
    }
    FOR_EACH (step, &first->steps) {
        if (step->kind == STEP_STORE && load->kind == STEP_LOAD && steps_meet(step, load))
            return step;
    }
    return NULL;
}

/* Whether each iteration of the second needs nothing of the first but the same iteration. */
static bool can_interleave(const Kernel *kernel, const Nest *first, const Nest *second)
{
    FOR_EACH (step, &second->steps) {
        NestUse use = step_has_access(step)
                          ? nest_use(kernel, first, kernel->buffers.items[step->slot].storage)
                          : USE_NONE;
        if (use && (step->kind == STEP_STORE || (use == USE_WRITES && !find_feeder(first, step))))
            return false;
    }
    return true;
}

static void interleave(Nest *first, Nest *second, Arena *arena)
{
    Nest both = {.loops = first->loops};
    StepBuilder builder = {&both, arena};
    StepId *early = ARENA_NEW(arena, StepId, first->steps.count);
    StepId *late = ARENA_NEW(arena, StepId, second->steps.count);
    for (StepId id = 0; id < first->steps.count; id++)
        early[id] = step_copy(&builder, &first->steps.items[id], early);
    for (StepId id = 0; id < second->steps.count; id++) {
        const Step *step = &second->steps.items[id], *feeder = find_feeder(first, step);
        late[id] = feeder ? early[feeder->operands[0]] : step_copy(&builder, step, late);
    }
    step_builder_free(&builder);
    both.loops.items[both.loops.count - 2].is_banded = true;
    vec_free(&first->steps);
    nest_free(second);
    *first = both;
    nest_choose_tactics(first, arena);
}

/* Moves a nest into an earlier one over the same rows, if either has bands. */
static bool join_earlier(Kernel *kernel, int place)
{
    Nest *nests = kernel->nests.items, *second = nests + place;
    for (Nest *first = second; first-- > nests;) {
        if ((nest_is_banded(first) || nest_is_banded(second)) && have_same_loops(first, second) &&
            can_interleave(kernel, first, second)) {
            interleave(first, second, &kernel->arena);
            memmove(second, second + 1, sizeof(Nest) * (size_t)(--kernel->nests.count - place));
            return true;
        }
        if (nests_conflict(kernel, first, second))
            break;
    }
    return false;
}

/* Whether the sweep that stores has loops beyond those that reduce, as where a mean of the channels
 * scales a whole image. Alone, it can be ordered and shared among threads like any pointwise work.
 */
static bool stores_much_more(const Nest *nest)
{
    int last = nest_is_plain(nest) ? vec_last(&nest->loops).sweep : 0;
    int row = nest_first_loop(nest, 1), first = nest_first_loop(nest, last);
    if (last < 2 || nest_first_loop(nest, 2) != row + 1 || nest->loops.count - first < 2)
        return false;
    FOR_EACH (step, &nest->steps) {
        if (step->sweep == last ? step->kind == STEP_REDUCE
                                : step_has_effect(step) || !reduces_each_row(nest, step))
            return false;
    }
    bool has_row = false;
    for (int loop = first; loop < nest->loops.count; loop++)
        has_row |= size_same(nest->loops.items[loop].extent, nest->loops.items[row].extent);
    return has_row;
}

void pass_band(Lowering *lowering)
{
    Kernel *kernel = lowering->kernel;
    bool has_bands = false;
    for (int i = 0; i < kernel->nests.count; i++) {
        while (stores_much_more(&kernel->nests.items[i])) {
            Nest before = part_from_later_sweeps(lowering, &kernel->nests.items[i]);
            pass_insert(kernel, i++, before);
        }
        bool is_last = false;
        while (!is_last && has_long_columns(&kernel->nests.items[i])) {
            has_bands = true;
            is_last = vec_last(&kernel->nests.items[i].loops).sweep == 1;
            Nest before = split_sweep(lowering, &kernel->nests.items[i]);
            pass_insert(kernel, i++, before);
            if (!is_last) {
                before = part_from_later_sweeps(lowering, &kernel->nests.items[i]);
                pass_insert(kernel, i++, before);
            }
        }
    }
    for (int i = 1; has_bands && i < kernel->nests.count;)
        i += !join_earlier(kernel, i);
}
