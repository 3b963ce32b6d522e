#include "codegen/library/direct.h"

enum {
    /* In elements. A weight this small stays in a core's cache while the rows go by, a few at a
     * time. A larger one goes by once for each block of left rows that stays there. */
    CACHED_WEIGHT = 1 << 16,
    CACHED_LEFT = 6 << 14,
    CACHED_RESULT = 1 << 16,
    SHARED_WEIGHT = 1 << 22, /* the largest that is ever packed whole for a single run */
    FEW_ROWS = 96,
    LEAST_CHANNELS = 16, /* in a pass, since short runs are slow */
    EDGE_LINES = 6,      /* in a block, so that the patches at its sides fill their tiles */
    BLOCK_COLUMNS = 512,
};

/* Neighbouring pixels are one run, if the pass has all their channels. */
static TermRuns find_runs(Arena *arena, const DirectPlan *plan, const TermPass *pass,
                          const PixelPatch *patch)
{
    TermRuns runs = {ARENA_NEW(arena, TermRun, patch->tap_count)};
    int64_t length = pass->channel_count / plan->unit;
    int64_t start = plan->copies_rows ? 0 : pass->first_channel / plan->unit;
    for (const PatchTap *tap = patch->taps; tap < patch->taps + patch->tap_count; tap++) {
        TermRun run = {tap->offset + start, length, tap->number * length};
        TermRun *last = runs.count ? &runs.items[runs.count - 1] : NULL;
        if (last && last->offset + last->length == run.offset &&
            last->term + last->length == run.term)
            last->length += length;
        else
            runs.items[runs.count++] = run;
    }
    return runs;
}

/* Gives the most channels that a pass has. */
static int64_t plan_passes(PreparedRoutine *prepared, DirectPlan *plan)
{
    Arena *arena = &prepared->session->arena;
    int64_t depth = MAX(prepared->routine.tactics.depth, 1);
    int64_t channels = plan->panels.depth / plan->taps, most = 1;
    int64_t grain = channels % 8 == 0 && depth >= 8 ? 8 : plan->unit;
    plan->pass_count = (int)divide_up(
        channels / grain, divide_up(MAX(depth / plan->taps, MIN(depth, LEAST_CHANNELS)), grain));
    plan->passes = ARENA_NEW(arena, TermPass, plan->pass_count);
    for (int i = 0; i < plan->pass_count; i++) {
        int64_t first = part_start(channels / grain, i, plan->pass_count) * grain;
        TermPass *pass = &plan->passes[i];
        *pass =
            (TermPass){first, part_start(channels / grain, i + 1, plan->pass_count) * grain - first,
                       ARENA_NEW(arena, TermRuns, plan->patches.count)};
        for (int64_t j = 0; j < plan->patches.count; j++)
            pass->runs[j] = find_runs(arena, plan, pass, &plan->patches.items[j]);
        most = MAX(most, pass->channel_count);
    }
    return most;
}

static void plan_blocks(PreparedRoutine *prepared, DirectPlan *plan, int64_t pass_channels)
{
    const Routine *routine = &prepared->routine;
    int64_t size = plan->groups * panels_size(&plan->panels);
    int64_t columns = plan->groups * plan->panels.columns;
    int64_t line = plan->patches.count > 1 ? routine->result.sizes[routine->result.rank - 1] : 0;
    int64_t reach = pass_channels * (plan->taps > 1 ? 2 : 1); /* of a row, in the left factor */
    plan->is_cached = size <= CACHED_WEIGHT;
    plan->block_rows = MAX(plan->is_cached ? MIN(EDGE_LINES * line, CACHED_RESULT / columns)
                                           : MIN(CACHED_LEFT / reach, BLOCK_COLUMNS),
                           FEW_ROWS);
    plan->block_rows = MIN(plan->block_rows, plan->row_count);
    plan->block_panels = divide_up(BLOCK_COLUMNS, panels_widest(&plan->panels));
    int64_t own_rows =
        plan->row_count / (routine->tactics.shares_columns ? 1 : prepared->session->thread_count);
    prepared->packs_as_it_goes =
        own_rows <= 2 * plan->block_rows || size > SHARED_WEIGHT || routine_is_quantised(routine);
    if (prepared->packs_as_it_goes && plan->is_cached)
        plan->block_rows *= 2;
    /* With nothing to pack for each block, smaller ones leave room in the cache for the results. */
    if (!prepared->packs_as_it_goes && !plan->is_cached)
        plan->block_rows = divide_up(2 * plan->block_rows, 3);
    prepared->packed_size = size * element_bytes(plan->weight.dtype);
}

static void reserve_desks(PreparedRoutine *prepared, DirectPlan *plan, int64_t pass_channels)
{
    int64_t width = panels_widest(&plan->panels);
    plan->rows_start = plan->taps * pass_channels * width;
    plan->sums_start =
        plan->rows_start + (plan->copies_rows ? plan->block_rows * pass_channels : 0);
    plan->desk_size = plan->sums_start;
    if (prepared->result.used.dtype != DTYPE_FLOAT)
        plan->desk_size += plan->block_rows * plan->block_panels * width;
    plan->desks_offset = session_reserve_desks(prepared, &plan->desk_size);
}

/* It has its weight, its rows and its patches. */
static bool complete_plan(PreparedRoutine *prepared, DirectPlan *plan)
{
    const Routine *routine = &prepared->routine;
    const RoutineOperand *weight = &plan->weight;
    int64_t depth = operand_count(weight) / weight->sizes[0];
    plan->taps = depth / weight->sizes[weight->rank - 1];
    plan->panels = panels_plan(prepared, depth, weight->sizes[0]);
    plan->row_count = operand_count(&routine->result) / routine_columns(routine);
    int64_t pass_channels = plan_passes(prepared, plan);
    plan_blocks(prepared, plan, pass_channels);
    reserve_desks(prepared, plan, pass_channels);
    prepared->right = stage_in_place(&routine->right);
    prepared->bias = stage_rows(prepared, &routine->bias);
    return true;
}

/* `terms` is the left factor's dimension along which it is summed. */
static int find_unit(const PreparedRoutine *prepared, int terms, int64_t groups)
{
    const RoutineOperand *left = &prepared->routine.left;
    bool pairs = prepared->session->multiplies_pairs && left->dtype == DTYPE_BFLOAT16 &&
                 prepared->routine.right.dtype == DTYPE_BFLOAT16 && left->strides[terms] == 1 &&
                 left->sizes[terms] / groups % 2 == 0;
    for (int i = 0; i < left->rank; i++)
        pairs &= i == terms || left->strides[i] % 2 == 0;
    return pairs ? 2 : 1;
}

static RoutineOperand in_units(const DirectPlan *plan, RoutineOperand left)
{
    for (int i = 0; i < left.rank; i++)
        left.strides[i] /= plan->unit;
    return left;
}

static PixelPatch *plan_one_patch(PreparedRoutine *prepared, DirectPlan *plan)
{
    Arena *arena = &prepared->session->arena;
    plan->patches = (Patches){1, ARENA_NEW(arena, PixelPatch, 1)};
    *plan->patches.items = (PixelPatch){.tap_count = 1, .taps = ARENA_NEW(arena, PatchTap, 1)};
    return plan->patches.items;
}

static void plan_matrix(PreparedRoutine *prepared, DirectPlan *plan, RoutineOperand rows)
{
    prepared->left = stage_in_place(&prepared->routine.left);
    plan->rows = rows;
    plan->copies_rows = plan->unit == 1 &&
                        (rows.dtype != DTYPE_FLOAT || (rows.sizes[1] > 1 && rows.strides[1] != 1));
    plan_one_patch(prepared, plan);
}

bool direct_prepare_product(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    const RoutineOperand *right = &routine->right;
    int last = right->rank - 1;
    DirectPlan *plan = NEW_PLAN(prepared, DirectPlan);
    *plan = (DirectPlan){.weight = {right->dtype,
                                    .rank = 2,
                                    {right->sizes[last], right->sizes[last - 1]},
                                    {right->strides[last], right->strides[last - 1]}},
                         .groups = 1,
                         .unit = find_unit(prepared, last, 1)};
    prepared->result = stage_own_dtype(prepared, &routine->result, last);
    if (last == 1) {
        plan_matrix(prepared, plan, routine->left);
        return complete_plan(prepared, plan);
    }
    prepared->left =
        plan->unit == 1 ? stage_lines(prepared, &routine->left) : stage_in_place(&routine->left);
    RoutineOperand left = in_units(plan, prepared->left.used);
    PixelPatch *patch = plan_one_patch(prepared, plan);
    patch->row_count = operand_count(&left) / left.sizes[last];
    patch->places = ARENA_NEW(&prepared->session->arena, RowPlace, patch->row_count);
    for (int64_t i = 0; i < patch->row_count; i++)
        patch->places[i] = (RowPlace){layout_offset(&left, last, i), i};
    return complete_plan(prepared, plan);
}

static void describe_weight(const Routine *routine, DirectPlan *plan)
{
    RoutineOperand given = routine->right;
    given.sizes[0] /= routine->groups;
    plan->group_stride = given.sizes[0] * given.strides[0];
    plan->weight = (RoutineOperand){given.dtype, .rank = given.rank};
    for (int i = 0; i < given.rank; i++) {
        int to = i >= 2 ? i - 1 : i == routine->is_transposed ? 0 : given.rank - 1;
        plan->weight.sizes[to] = given.sizes[i];
        plan->weight.strides[to] = given.strides[i];
    }
}

bool direct_prepare_convolution(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    const RoutineOperand *left = &routine->left;
    DirectPlan *plan = NEW_PLAN(prepared, DirectPlan);
    *plan =
        (DirectPlan){.groups = routine->groups, .unit = find_unit(prepared, 1, routine->groups)};
    describe_weight(routine, plan);
    prepared->result = stage_own_dtype(prepared, &routine->result, 1);
    RoutineOperand dense = layout_dense(left, 1);
    if (routine_is_pointwise(routine) && layout_strides_match(left, &dense)) {
        int64_t channels = left->sizes[1];
        plan_matrix(
            prepared, plan,
            (RoutineOperand){
                left->dtype, .rank = 2, {operand_count(left) / channels, channels}, {channels, 1}});
        return complete_plan(prepared, plan);
    }
    bool is_ready = plan->unit > 1 || (left->dtype == DTYPE_FLOAT && left->strides[1] == 1);
    prepared->left = is_ready ? stage_in_place(left) : stage_channels_last(prepared, left);
    RoutineOperand image = in_units(plan, prepared->left.used);
    plan->patches = window_patches(&prepared->session->arena, routine, &image);
    return complete_plan(prepared, plan);
}
