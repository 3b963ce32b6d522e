#include "codegen/library/weight_gradient.h"

enum { BLOCK_COLUMNS = 256, GRAIN = WINOGRAD_CHANNELS };

static RoutineOperand lay_out_sums(RoutineOperand sums)
{
    int64_t stride = sums.sizes[0];
    sums.strides[0] = 1;
    for (int i = sums.rank - 1; i >= 1; stride *= sums.sizes[i--])
        sums.strides[i] = stride;
    return sums;
}

GradientPlan gradient_plan(PreparedRoutine *prepared, int64_t chunk_count, int64_t depth)
{
    const Routine *routine = &prepared->routine;
    const int64_t *sizes = routine->result.sizes;
    prepared->result = stage_as(prepared, &routine->result, lay_out_sums(routine->result));
    Panels panels = panels_plan(prepared, depth, sizes[0] / routine->groups);
    int64_t column_blocks = divide_up(
        panels.count, MAX(BLOCK_COLUMNS / panels.lanes * panels.count / panels.vectors, 1));
    Slabs slabs = slabs_plan(prepared, chunk_count, operand_count(&routine->result));
    int64_t blocks = divide_up(sizes[1], BLOCK_CHANNELS);
    while (slabs.count * routine->groups * column_blocks * blocks %
               prepared->session->thread_count &&
           blocks < sizes[1] / GRAIN)
        blocks++;
    return (GradientPlan){.panels = panels,
                          panels_widest(&panels) * divide_up(panels.count, column_blocks),
                          slabs,
                          column_blocks,
                          blocks};
}

ThreadShare gradient_channels(const PreparedRoutine *prepared, int64_t block)
{
    const GradientPlan *plan = prepared->plan;
    int64_t channels = prepared->routine.result.sizes[1], grains = divide_up(channels, GRAIN);
    return (ThreadShare){
        part_start(grains, block, plan->channel_blocks) * GRAIN,
        MIN(part_start(grains, block + 1, plan->channel_blocks) * GRAIN, channels)};
}

Panel gradient_panel(const GradientPlan *plan, const GradientTask *task, int64_t index)
{
    Panel panel = panels_at(&plan->panels, index);
    panel.offset -= panels_at(&plan->panels, task->tile.column_begin).offset;
    return panel;
}

static void sum_share(const PreparedRoutine *prepared, const Operands *at)
{
    const GradientPlan *plan = prepared->plan;
    int64_t groups = prepared->routine.groups, down = plan->channel_blocks,
            across = plan->column_blocks;
    ThreadShare share = threads_part(plan->slabs.count * groups * across * down);
    for (int64_t begin = share.begin, end; begin < share.end; begin = end) {
        int64_t number = begin / down, slab = number / across / groups;
        end = MIN((number + 1) * down, share.end);
        GradientTask task = {number / across % groups,
                             {begin - number * down, end - number * down,
                              part_start(plan->panels.count, number % across, across),
                              part_start(plan->panels.count, number % across + 1, across)},
                             slab_sums(prepared, &plan->slabs, slab, at->result),
                             session_desk(prepared, plan->desks_offset, plan->desk_size)};
        ThreadShare chunks = slab_items(&plan->slabs, slab);
        for (int64_t i = chunks.begin; i < chunks.end; i++)
            plan->sum_chunk(prepared, at, &task, i, i > chunks.begin);
    }
    slabs_add_up(prepared, &plan->slabs, at->result);
}

bool gradient_run(const PreparedRoutine *prepared, const Operands *at)
{
    const Routine *routine = &prepared->routine;
    int64_t pixels = operand_count(&routine->right) / routine->right.sizes[1];
    session_share(sum_share, prepared, at,
                  operand_count(&routine->result) * pixels >= PARALLEL_TERMS);
    return true;
}
