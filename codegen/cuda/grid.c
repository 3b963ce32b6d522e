/* Fits a scheduled nest to a GPU. The loop that would have a CPU's lanes gets neighbouring threads,
 * so that their accesses coalesce.
 *
 *   - With no sweeps, a thread takes one pack of elements. If the nest transposes, a warp takes a
 *     patch, whose rows and columns both fill the 32-byte sectors that memory moves.
 *   - With sweeps, a team of threads takes each row: along x if the sweeps are the vector loops,
 *     and along y, a pack of rows at once, if an outer loop is. Where the rows are too few to fill
 * the machine, several blocks share each, and every sweep that reduces is a launch of its own.
 *   - A team takes a scan a stretch at a time. Where blocks share it, each has a piece of the row,
 *     and a launch for each scan first finds the totals of the pieces.
 *
 * The size of a team is not in the code, which therefore serves rows of any length. The figures
 * here follow from the hardware's documented limits, and were not tuned on it. */
#include "codegen/cuda/grid.h"

#include "codegen/cuda/source.h"
#include "codegen/loops/steps.h"
#include "ir/element.h"

enum {
    PACK_BYTES = 16,
    PACK_LIMIT = 8,
    WARP = 32,
    TRIPS = 4,             /* of a member along a row, which keep as many loads in flight */
    LONG_TRIPS = 32,       /* from which on sharing a row is worth another launch */
    LINE_PACKS = 8,        /* in a line of the cache */
    KEPT_LIMIT = 24,       /* of the registers that a pack of rows holds through its sweeps */
    FULL_BLOCKS = 1024,    /* that keep a large GPU busy */
    NARROW_LIMIT = 1 << 30 /* leaves an int room for one more step */
};

bool step_is_packed(const Nest *nest, const Step *step)
{
    bool is_consecutive = false;
    for (int i = 0; step_has_access(step) && i < step->index.count; i++) {
        const Term *term = &step->index.terms[i];
        if (term->loop == NO_LOOP && nest->steps.items[term->step].varies)
            return false;
        is_consecutive |= term->loop != NO_LOOP && nest->loops.items[term->loop].is_vector &&
                          size_same(term->stride, size_of(1));
    }
    return is_consecutive;
}

int nest_count_steps(const Nest *nest, StepKind kind)
{
    int count = 0;
    FOR_EACH (step, &nest->steps)
        count += step->kind == kind;
    return count;
}

static bool is_aligned(const Kernel *kernel, const Nest *nest, const Step *step, int width)
{
    Size bytes = size_of((int64_t)width * dtype_size(step->dtype));
    bool fits = size_divides(bytes, kernel->buffers.items[step->slot].byte_offset) &&
                size_divides(size_of(width), step->index.offset);
    for (int i = 0; i < step->index.count; i++) {
        const Term *term = &step->index.terms[i];
        fits = fits && ((term->loop != NO_LOOP && nest->loops.items[term->loop].is_vector) ||
                        size_divides(size_of(width), term->stride));
    }
    return fits;
}

/* The registers that each row needs for its results, and for what its sweeps take from outside. */
static int count_kept(const Nest *nest)
{
    bool *is_kept = NEW(bool, nest->steps.count);
    int count = 0;
    for (StepId id = nest->steps.count - 1; id >= 0; id--) {
        const Step *step = &nest->steps.items[id];
        for (int i = 0; step->sweep && i < step_source_count(step); i++) {
            if (step_source(step, i) >= 0)
                is_kept[step_source(step, i)] = true;
        }
        if (step->varies && (step->sweep ? step->kind == STEP_REDUCE : is_kept[id]))
            count += dtype_size(element_working_dtype(step->dtype)) > 4 ? 2 : 1;
    }
    free(is_kept);
    return count;
}

static int widest_pack(const Nest *nest)
{
    int widest = PACK_LIMIT;
    if (!nest_has_sweeps(nest) || nest_sweeps_vectors(nest))
        return widest;
    bool gains = false;
    FOR_EACH (step, &nest->steps)
        gains |= step->sweep && step_is_packed(nest, step);
    for (int kept = count_kept(nest); widest > 1 && widest * kept > KEPT_LIMIT;)
        widest /= 2;
    return gains && !nest_is_sequential(nest) ? widest : 1;
}

static int choose_pack(const Kernel *kernel, const Nest *nest)
{
    int width = 1, widest = widest_pack(nest);
    FOR_EACH (step, &nest->steps) {
        if (step->kind == STEP_SCAN || step->kind == STEP_WHILE || step_is_guarded_store(step))
            return 1;
        if (!step_is_packed(nest, step))
            continue;
        width = MAX(width, PACK_BYTES / dtype_size(step->dtype));
        widest = MIN(widest, 2 * PACK_BYTES / dtype_size(step->dtype));
    }
    width = MIN(width, widest);
    FOR_EACH (step, &nest->steps) {
        while (step_is_packed(nest, step) && !is_aligned(kernel, nest, step, width))
            width /= 2;
    }
    FOR_EACH (loop, &nest->loops) {
        while (loop->is_vector && !size_divides(size_of(width), loop->extent))
            width /= 2;
    }
    return width;
}

/* Of the loops of a sweep together, or of the outer ones, a pack counting as one. */
static Size count_trips(const Nest *nest, int sweep)
{
    Size count = size_of(1), pack = size_of(nest->tactics.width);
    Size patch = size_of(nest_patch_rows(nest));
    for (int i = nest_first_loop(nest, sweep); i < nest_first_loop(nest, sweep + 1); i++) {
        const Loop *loop = &nest->loops.items[i];
        count = size_mul(count, loop->is_vector ? size_floor_div(loop->extent, pack)
                                : nest_is_patched(nest, i)
                                    ? size_mul(size_ceil_div(loop->extent, patch), patch)
                                    : loop->extent);
    }
    return count;
}

static Size longest_sweep(const Nest *nest)
{
    Size longest = size_of(1);
    for (int sweep = 1; sweep <= vec_last(&nest->loops).sweep; sweep++)
        longest = size_max(longest, count_trips(nest, sweep));
    return longest;
}

/* The least power of two that reaches `count`, up to a block. */
static int64_t threads_for(Size count)
{
    int64_t threads = 1;
    while (threads < BLOCK_THREADS && size_exceeds(count, threads))
        threads *= 2;
    return threads;
}

static int64_t team_size(const Nest *nest)
{
    if (vec_last(&nest->loops).is_lockstep)
        return BLOCK_THREADS;
    if (!nest_has_sweeps(nest) || nest_is_sequential(nest))
        return 1;
    Size rows = count_trips(nest, 0), length = longest_sweep(nest);
    int64_t to_fill =
        threads_for(size_floor_div(size_of((int64_t)FULL_BLOCKS * BLOCK_THREADS), rows));
    int64_t to_stream = threads_for(size_floor_div(length, size_of(TRIPS)));
    if (nest_sweeps_vectors(nest))
        return MIN(MAX(to_stream, MAX(to_fill, WARP)), threads_for(length));
    int64_t abreast = MIN(threads_for(rows), MAX(WARP / nest->tactics.width, LINE_PACKS));
    return MIN(MIN(to_fill, to_stream), BLOCK_THREADS / abreast);
}

static Size count_blocks(const Nest *nest)
{
    return size_ceil_div(count_trips(nest, 0), size_of(BLOCK_THREADS / team_size(nest)));
}

/* Each block that goes on collects the results of all, which should not outweigh its own work. */
static Size count_parts(const Nest *nest)
{
    int64_t trips = nest_sweeps_vectors(nest) ? TRIPS : 2 * TRIPS;
    Size worthwhile = size_floor_div(longest_sweep(nest), size_of(team_size(nest) * trips));
    Size wanted = size_floor_div(size_of(FULL_BLOCKS), count_blocks(nest));
    return size_max(size_min(wanted, worthwhile), size_of(1));
}

static bool pays_to_split(const Nest *nest)
{
    return nest_has_sweeps(nest) && !nest_is_sequential(nest) &&
           !nest_count_steps(nest, STEP_WHILE) && size_exceeds(longest_sweep(nest), LONG_TRIPS) &&
           size_exceeds(longest_sweep(nest), team_size(nest) * LONG_TRIPS) &&
           size_exceeds(count_parts(nest), 2);
}

/* 32-bit divisions and products are several times as fast. */
static bool needs_long_indices(const Nest *nest)
{
    bool is_large = size_exceeds(size_max(count_trips(nest, 0), longest_sweep(nest)),
                                 NARROW_LIMIT / PACK_LIMIT);
    FOR_EACH (step, &nest->steps) {
        Size reach = size_max(step->index.offset, size_sub(size_of(0), step->index.offset));
        for (int i = 0; i < step->index.count; i++) {
            const Term *term = &step->index.terms[i];
            Size count = term->loop == NO_LOOP ? term->count : nest->loops.items[term->loop].extent;
            reach = size_grow(reach, size_scale(size_magnitude(term->stride), count));
        }
        is_large = is_large || size_exceeds(reach, NARROW_LIMIT);
    }
    return is_large;
}

void kernel_fit_grid(Kernel *kernel)
{
    FOR_EACH (nest, &kernel->nests) {
        if (nest->routine)
            continue;
        nest->tactics =
            (Tactics){choose_pack(kernel, nest), .is_parallel = true, nest->tactics.is_tiled};
        nest->tactics.is_split = pays_to_split(nest);
        nest->tactics.has_long_indices = needs_long_indices(nest);
    }
}

/* Each launch works it out anew, so it goes by the extents' present values and records no guard. */
Grid cuda_grid(const Nest *open)
{
    Loop loops[LOOP_LIMIT];
    Nest closed = *open, *nest = &closed;
    closed.loops.items = memcpy(loops, open->loops.items, sizeof(Loop) * (size_t)open->loops.count);
    FOR_EACH (loop, &closed.loops)
        loop->extent.expr = NULL;
    unsigned size = (unsigned)team_size(nest), teams = BLOCK_THREADS / size;
    bool is_along_x = nest_sweeps_vectors(nest);
    Grid grid = {{(unsigned)count_blocks(nest).value, 1},
                 {is_along_x ? size : teams, is_along_x ? teams : size},
                 1};
    if (!nest->tactics.is_split)
        return grid;
    grid.blocks[1] = (unsigned)count_parts(nest).value;
    int sweep = 0;
    FOR_EACH (step, &nest->steps) {
        if (!step_accumulates(step))
            continue;
        grid.stage_count += step->kind == STEP_SCAN || step->sweep != sweep;
        size_t lanes = step_keeps_lanes(nest, step) ? (size_t)nest->tactics.width : 1;
        grid.scratch_size +=
            sizeof(int64_t) * lanes * (size_t)count_trips(nest, 0).value * grid.blocks[1];
        sweep = step->sweep;
    }
    return grid;
}
