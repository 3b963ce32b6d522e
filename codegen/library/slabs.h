/* Long sums into a small result. Their items are cut into slabs, which threads sum apart. The cuts
 * hang on the sizes alone, so any number of threads give the same result. */
#pragma once

#include "codegen/library/session.h"

typedef struct {
    int64_t count, item_count, size;
    size_t offset;
} Slabs;

Slabs slabs_plan(PreparedRoutine *prepared, int64_t item_count, int64_t size);
ThreadShare slab_items(const Slabs *slabs, int64_t slab);
float *slab_sums(const PreparedRoutine *prepared, const Slabs *slabs, int64_t slab, float *result);
/* Every thread calls it, once it has done its own slabs. */
void slabs_add_up(const PreparedRoutine *prepared, const Slabs *slabs, float *result);
