#include "codegen/library/slabs.h"

enum { SLAB_LIMIT = 32, LEAST_ITEMS = 3, ALL_SUMS = 1 << 19, GRAIN = 16 };

Slabs slabs_plan(PreparedRoutine *prepared, int64_t item_count, int64_t size)
{
    Slabs slabs = {SLAB_LIMIT, item_count, size};
    while (slabs.count > 1 &&
           (slabs.count * LEAST_ITEMS > item_count || slabs.count * size > ALL_SUMS))
        slabs.count /= 2;
    slabs.offset = session_reserve(prepared, sizeof(float) * size * (slabs.count - 1));
    return slabs;
}

ThreadShare slab_items(const Slabs *slabs, int64_t slab)
{
    return (ThreadShare){part_start(slabs->item_count, slab, slabs->count),
                         part_start(slabs->item_count, slab + 1, slabs->count)};
}

float *slab_sums(const PreparedRoutine *prepared, const Slabs *slabs, int64_t slab, float *result)
{
    return slab ? session_scratch(prepared, slabs->offset) + (slab - 1) * slabs->size : result;
}

void slabs_add_up(const PreparedRoutine *prepared, const Slabs *slabs, float *result)
{
    if (slabs->count == 1)
        return;
    threads_meet();
    ThreadShare grains = threads_part(divide_up(slabs->size, GRAIN));
    int64_t first = grains.begin * GRAIN, count = MIN(grains.end * GRAIN, slabs->size) - first;
    for (int64_t slab = 1; count > 0 && slab < slabs->count; slab++)
        prepared->session->micro->product->add(
            result + first, slab_sums(prepared, slabs, slab, result) + first, count);
}
