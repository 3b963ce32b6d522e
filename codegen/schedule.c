/* Chooses how each nest runs: the order of its loops, which of them merge, and whether threads
 * pay. Back ends give the innermost loop to vector lanes, and the outermost to threads. */
#include "codegen/loops.h"

/* In steps, of which a core does some tens a nanosecond. Waking threads takes microseconds. */
enum { PARALLEL_WORK = 1 << 18, FUNCTION_COST = 16 };

static void swap(int64_t *items, int a, int b)
{
    int64_t kept = items[a];
    items[a] = items[b];
    items[b] = kept;
}

static void swap_loops(Nest *nest, int a, int b)
{
    swap(nest->extents, a, b);
    FOR_EACH (step, &nest->steps) {
        if (step_has_access(step))
            swap(step->access.strides, a, b);
    }
}

static void drop_loop(Nest *nest, int loop)
{
    for (nest->loop_count--; loop < nest->loop_count; loop++)
        swap_loops(nest, loop, loop + 1);
}

/* So that the last store walks through memory in order: scattering costs more than gathering. */
static void order_loops(Nest *nest)
{
    const int64_t *strides = vec_last(&nest->steps).access.strides;
    for (int sorted = 1; sorted < nest->loop_count; sorted++) {
        for (int loop = sorted; loop > 0 && strides[loop - 1] < strides[loop]; loop--)
            swap_loops(nest, loop - 1, loop);
    }
}

static bool continues_inner_loop(const Nest *nest, int outer)
{
    FOR_EACH (step, &nest->steps) {
        const int64_t *strides = step->access.strides;
        if (step_has_access(step) &&
            strides[outer] != strides[outer + 1] * nest->extents[outer + 1])
            return false;
    }
    return true;
}

static void merge_loops(Nest *nest)
{
    for (int outer = nest->loop_count - 2; outer >= 0; outer--) {
        if (continues_inner_loop(nest, outer)) {
            nest->extents[outer + 1] *= nest->extents[outer];
            drop_loop(nest, outer);
        }
    }
}

static double estimate_work(const Nest *nest)
{
    double work = 0;
    FOR_EACH (step, &nest->steps) {
        if (step->kind != STEP_CONSTANT)
            work += step->kind == STEP_APPLY && step->op >= FORMULA_MOD ? FUNCTION_COST : 1;
    }
    for (int loop = 0; loop < nest->loop_count; loop++)
        work *= (double)nest->extents[loop];
    return work;
}

void kernel_schedule(Kernel *kernel)
{
    FOR_EACH (nest, &kernel->nests) {
        for (int loop = nest->loop_count - 1; loop >= 0 && nest->loop_count > 1; loop--) {
            if (nest->extents[loop] == 1)
                drop_loop(nest, loop);
        }
        order_loops(nest);
        merge_loops(nest);
        nest->is_parallel = estimate_work(nest) >= PARALLEL_WORK;
    }
}
