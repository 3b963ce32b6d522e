/* The gradient of a convolution's weight: products that sum over pixels, of the image and the
 * gradient of the result. A thread takes a chunk of pixels at a time. It lays their gradient out in
 * panels, and takes the image under them through those, a block of channels at a time.
 *
 * This deals the work out. How a chunk is summed is up to the method. */
#pragma once

#include "codegen/library/panels.h"
#include "codegen/library/slabs.h"

enum { BLOCK_CHANNELS = 48 };

/* A part of the sums of one slab and group, which lie as inputs, the kernel and outputs. Its rows
 * count blocks of channels, and its columns panels. */
typedef struct {
    int64_t group;
    Tile tile;
    float *sums, *desk;
} GradientTask;

/* The start of a method's own plan. */
typedef struct {
    void (*sum_chunk)(const PreparedRoutine *prepared, const Operands *at, const GradientTask *task,
                      int64_t chunk, bool adds);
    Panels panels;  /* of the outputs of one group */
    int64_t widest; /* the most columns that a task's panels have */
    Slabs slabs;
    int64_t column_blocks, channel_blocks; /* of one group */
    int64_t desk_size;
    size_t desks_offset;
} GradientPlan;

/* All but `sum_chunk` and the desks, for chunks of at most `depth` terms. It stages the result. */
GradientPlan gradient_plan(PreparedRoutine *prepared, int64_t chunk_count, int64_t depth);
/* With its offset among the task's. */
Panel gradient_panel(const GradientPlan *plan, const GradientTask *task, int64_t index);
ThreadShare gradient_channels(const PreparedRoutine *prepared, int64_t block);
bool gradient_run(const PreparedRoutine *prepared, const Operands *at);
