/* Fits a scheduled nest to a GPU. The loop that would have a CPU's lanes gets neighbouring threads,
 * so that their accesses coalesce.
 *
 *   - With no sweeps, a thread takes one pack of elements.
 *   - With sweeps, a team of threads takes each row: along x if the sweeps are the vector loops,
 *     and along y if an outer loop is. Where the rows are too few to fill the machine, several
 *     blocks share each, and every sweep that reduces is a launch of its own.
 *
 * The size of a team is not in the code, which therefore serves rows of any length. The figures
 * here follow from the hardware's documented limits, and were not tuned on it. */
#include "codegen/cuda/grid.h"

#include <math.h>

#include "codegen/cuda/source.h"

enum {
    PACK_BYTES = 16,
    PACK_LIMIT = 8,
    WARP = 32,
    TRIPS = 4,             /* of a member along a row, which keep as many loads in flight */
    SPLIT_TRIPS = 16,      /* below which another block would cost more than it saves */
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
                          term->stride.value == 1;
    }
    return is_consecutive;
}

static bool is_aligned(const Kernel *kernel, const Nest *nest, const Step *step, int width)
{
    int64_t first = kernel->buffers.items[step->slot].byte_offset / dtype_size(step->dtype);
    bool fits = first % width == 0 && step->index.offset.value % width == 0;
    for (int i = 0; i < step->index.count; i++) {
        const Term *term = &step->index.terms[i];
        fits &= term->stride.value % width == 0 ||
                (term->loop != NO_LOOP && nest->loops.items[term->loop].is_vector);
    }
    return fits;
}

static int choose_pack(const Kernel *kernel, const Nest *nest)
{
    int width = 1, widest = PACK_LIMIT;
    FOR_EACH (step, &nest->steps) {
        if (!step_is_packed(nest, step))
            continue;
        width = MAX(width, PACK_BYTES / dtype_size(step->dtype));
        widest = MIN(widest, 2 * PACK_BYTES / dtype_size(step->dtype));
        while (!is_aligned(kernel, nest, step, widest))
            widest /= 2;
    }
    FOR_EACH (loop, &nest->loops) {
        while (loop->is_vector && loop->extent.value % widest)
            widest /= 2;
    }
    return nest_has_sweeps(nest) && !nest_sweeps_vectors(nest) ? 1 : MIN(width, widest);
}

/* Of the loops of a sweep together, or of the outer ones, a pack counting as one. */
static int64_t count_trips(const Nest *nest, int sweep)
{
    int64_t count = 1;
    FOR_EACH (loop, &nest->loops) {
        if (loop->sweep == sweep)
            count *= loop->extent.value / (loop->is_vector ? nest->tactics.width : 1);
    }
    return count;
}

static int64_t longest_sweep(const Nest *nest)
{
    int64_t longest = 1;
    for (int sweep = 1; sweep <= vec_last(&nest->loops).sweep; sweep++)
        longest = MAX(longest, count_trips(nest, sweep));
    return longest;
}

/* The least power of two that reaches `count`, up to a block. */
static int64_t threads_for(int64_t count)
{
    int64_t threads = 1;
    while (threads < MIN(count, BLOCK_THREADS))
        threads *= 2;
    return threads;
}

static int64_t team_size(const Nest *nest)
{
    int64_t rows = count_trips(nest, 0), length = longest_sweep(nest);
    int64_t to_fill = threads_for((int64_t)FULL_BLOCKS * BLOCK_THREADS / rows);
    if (!nest_has_sweeps(nest) || vec_last(&nest->loops).is_serial)
        return 1;
    if (nest_sweeps_vectors(nest))
        return MIN(MAX(threads_for(length / TRIPS), MAX(to_fill, WARP)), threads_for(length));
    int64_t room = BLOCK_THREADS / MIN(threads_for(rows), WARP);
    return MIN(MIN(to_fill, room), threads_for(length / TRIPS));
}

static int64_t count_blocks(const Nest *nest)
{
    int64_t teams = BLOCK_THREADS / team_size(nest);
    return (count_trips(nest, 0) + teams - 1) / teams;
}

static int64_t count_parts(const Nest *nest)
{
    int64_t worthwhile = longest_sweep(nest) / (team_size(nest) * SPLIT_TRIPS);
    return vec_last(&nest->loops).is_serial
               ? 1
               : MAX(MIN(FULL_BLOCKS / count_blocks(nest), worthwhile), 1);
}

/* 32-bit divisions and products are several times as fast. */
static bool needs_long_indices(const Kernel *kernel, const Nest *nest)
{
    bool is_large = MAX(count_trips(nest, 0), longest_sweep(nest)) > NARROW_LIMIT / PACK_LIMIT;
    FOR_EACH (parameter, &kernel->parameters)
        is_large |= parameter->size && llabs(parameter->value.integer.value) > NARROW_LIMIT;
    FOR_EACH (step, &nest->steps) {
        double reach = fabs((double)step->index.offset.value);
        for (int i = 0; step_has_access(step) && i < step->index.count; i++) {
            const Term *term = &step->index.terms[i];
            int64_t count =
                term->loop == NO_LOOP ? term->count : nest->loops.items[term->loop].extent.value;
            reach += fabs((double)term->stride.value) * (double)count;
        }
        is_large |= reach > NARROW_LIMIT;
    }
    return is_large;
}

void kernel_fit_grid(Kernel *kernel)
{
    FOR_EACH (nest, &kernel->nests) {
        if (nest->routine)
            continue;
        nest->tactics = (Tactics){choose_pack(kernel, nest), .is_parallel = true};
        nest->tactics.is_split = count_parts(nest) > 2;
        nest->tactics.has_long_indices = needs_long_indices(kernel, nest);
    }
}

Grid cuda_grid(const Nest *nest)
{
    unsigned size = (unsigned)team_size(nest), teams = BLOCK_THREADS / size;
    bool is_along_x = nest_sweeps_vectors(nest);
    Grid grid = {{(unsigned)count_blocks(nest), 1},
                 {is_along_x ? size : teams, is_along_x ? teams : size},
                 1};
    if (!nest->tactics.is_split)
        return grid;
    grid.blocks[1] = (unsigned)count_parts(nest);
    int sweep = 0;
    FOR_EACH (step, &nest->steps) {
        if (step->kind != STEP_REDUCE)
            continue;
        grid.stage_count += step->sweep != sweep;
        grid.scratch_size += sizeof(int64_t) * (size_t)count_trips(nest, 0) * grid.blocks[1];
        sweep = step->sweep;
    }
    return grid;
}
