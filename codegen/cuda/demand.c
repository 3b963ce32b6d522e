#include "codegen/cuda/demand.h"

#include <math.h>

#include "codegen/cuda/source.h"

/* The bytes of one storage that one stage reads, or writes. */
typedef struct {
    const Storage *storage;
    int stage;
    bool is_written;
    double bytes, low, high;
} Footprint;

typedef struct {
    const Kernel *kernel;
    const Nest *nest;
    VEC(Footprint) footprints;
    Map seen;
} Tally;

static double count_iterations(const Nest *nest, uint64_t loops)
{
    double count = 1;
    for (int loop = 0; loop < nest->loops.count; loop++)
        count *= loops >> loop & 1 ? (double)nest->loops.items[loop].extent.value : 1;
    return count;
}

/* A split nest is launched again after each sweep that reduces. */
static int stage_of(const Nest *nest, const Step *access)
{
    int stage = 0, sweep = 0;
    for (const Step *step = nest->steps.items; nest->tactics.is_split && step < access; step++) {
        if (step->kind == STEP_REDUCE && step->sweep != sweep && step->sweep != access->sweep) {
            sweep = step->sweep;
            stage++;
        }
    }
    return stage;
}

static Footprint *find_footprint(Tally *tally, Footprint fresh)
{
    FOR_EACH (known, &tally->footprints) {
        if (known->storage == fresh.storage && known->stage == fresh.stage &&
            known->is_written == fresh.is_written)
            return known;
    }
    vec_push(&tally->footprints, fresh);
    return &vec_last(&tally->footprints);
}

/* Whether it reads back what the nest has just put there. */
static bool follows_store(const Nest *nest, const Step *load)
{
    for (const Step *step = nest->steps.items; step < load; step++) {
        if (step->kind == STEP_STORE && step->slot == load->slot &&
            stage_of(nest, step) == stage_of(nest, load))
            return true;
    }
    return false;
}

/* Accesses that cover the same range with as many elements, as those of a row's several sweeps
 * do, are taken for the same. */
static void add_access(Tally *tally, const Step *step)
{
    const Nest *nest = tally->nest;
    const KernelBuffer *buffer = &tally->kernel->buffers.items[step->slot];
    double size = dtype_size(step->dtype), places = 1;
    double low = (double)buffer->byte_offset.value + size * (double)step->index.offset.value;
    double high = low + size;
    uint64_t loops = 0;
    for (const Term *term = step->index.terms; term < step->index.terms + step->index.count;
         term++) {
        bool is_loop = term->loop != NO_LOOP;
        double count = (double)(is_loop ? nest->loops.items[term->loop].extent : term->count).value;
        double reach = size * (double)term->stride.value * (count - 1);
        *(reach < 0 ? &low : &high) += reach;
        places *= count;
        loops |= is_loop ? UINT64_C(1) << term->loop : nest->steps.items[term->step].loops;
    }
    double bytes = fmin(size * fmin(places, count_iterations(nest, loops)), high - low);
    Footprint *footprint =
        find_footprint(tally, (Footprint){buffer->storage, stage_of(nest, step),
                                          step->kind == STEP_STORE, 0, low, high});
    double key[] = {(double)(footprint - tally->footprints.items), low, high, bytes, 0};
    for (int i = 0; i < step->index.count; i++) /* gathers by other indices take other elements */
        key[4] += step->index.terms[i].loop == NO_LOOP && places > bytes / size
                      ? step->index.terms[i].step + 1
                      : 0;
    if (map_insert(&tally->seen, key, sizeof key)->number++)
        return;
    footprint->bytes += bytes;
    footprint->low = fmin(footprint->low, low);
    footprint->high = fmax(footprint->high, high);
}

static void add_arithmetic(const Nest *nest, const Step *step, Demand *demand)
{
    if (step->kind != STEP_APPLY && !step_accumulates(step))
        return;
    const Step *operand = &nest->steps.items[step->operands[step->operand_count - 1]];
    if (dtype_is_floating(operand->dtype))
        demand->operations[operand->dtype == DTYPE_DOUBLE ? UNIT_DOUBLE : UNIT_FLOAT] +=
            count_iterations(nest, step->loops | operand->loops);
}

static Demand demand_of_loops(const Kernel *kernel, const Nest *nest)
{
    Grid grid = cuda_grid(nest);
    Demand demand = {grid.stage_count, .blocks = (int64_t)grid.blocks[0] * grid.blocks[1],
                     (double)grid.scratch_size, (double)grid.scratch_size};
    Tally tally = {kernel, nest};
    FOR_EACH (step, &nest->steps) {
        if (step->kind == STEP_STORE || (step->kind == STEP_LOAD && !follows_store(nest, step)))
            add_access(&tally, step);
        add_arithmetic(nest, step, &demand);
    }
    FOR_EACH (footprint, &tally.footprints)
        *(footprint->is_written ? &demand.written : &demand.read) +=
            fmin(footprint->bytes, footprint->high - footprint->low);
    vec_free(&tally.footprints);
    map_free(&tally.seen);
    return demand;
}

Demand demand_of_nest(const Kernel *kernel, const Nest *nest)
{
    return nest->routine ? demand_of_routine(nest->routine) : demand_of_loops(kernel, nest);
}

double demand_operations(const Demand *demand)
{
    double count = 0;
    for (int unit = 0; unit < UNIT_COUNT; unit++)
        count += demand->operations[unit];
    return count;
}

double demand_memory_time(const Demand *demand, const GpuModel *gpu)
{
    return (demand->read + demand->written) / gpu->bandwidth;
}

/* The units work side by side. */
double demand_arithmetic_time(const Demand *demand, const GpuModel *gpu)
{
    double seconds = 0;
    for (int unit = 0; unit < UNIT_COUNT; unit++)
        seconds = fmax(seconds, demand->operations[unit] / gpu->rates[unit]);
    return seconds;
}
