/* Products and convolutions over panels. A convolution is a product whose left rows overlap: each
 * is the window of one pixel, read where it lies in a padded, channels-last image.
 * Each of its groups has panels of its own. A transposed one reads its windows backwards, in an
 * image whose pixels are a stride apart. */
#include <math.h>

#include "codegen/library/panels.h"

enum {
    /* In elements. A weight this small stays in a core's cache while the rows go by, a few at a
     * time. A larger one goes by once for each block of left rows that stays there. */
    CACHED_WEIGHT = 1 << 16,
    CACHED_LEFT = 1 << 17,
    FEW_ROWS = 48,
};

/* The runs that are summed before the result goes back to memory. */
typedef struct {
    int first_run, run_count;
    int64_t first_term;
} Pass;

typedef struct {
    Panels panels; /* of one group */
    int64_t groups, group_channels;
    int64_t row_count, block_rows;
    int64_t *row_offsets; /* in the left operand */
    TermRun *runs;
    Pass *passes;
    int pass_count;
} Plan;

/* `terms` says where the terms of a row lie. Its last dimension is dense. */
static void plan_passes(PreparedRoutine *prepared, Plan *plan, const RoutineOperand *terms)
{
    int64_t depth = MAX(prepared->routine.tactics.depth, 1), length = terms->sizes[terms->rank - 1];
    int64_t pieces = divide_up(length, depth), count = operand_count(terms) / length * pieces;
    plan->runs = ARENA_NEW(&prepared->session->arena, TermRun, count);
    plan->passes = ARENA_NEW(&prepared->session->arena, Pass, count);
    for (int64_t i = 0, term = 0; i < count; term += plan->runs[i++].length) {
        int64_t begin = part_start(length, i % pieces, pieces);
        plan->runs[i] = (TermRun){layout_offset(terms, terms->rank - 1, i / pieces) + begin,
                                  part_start(length, i % pieces + 1, pieces) - begin};
        if (!i ||
            term + plan->runs[i].length > plan->passes[plan->pass_count - 1].first_term + depth)
            plan->passes[plan->pass_count++] = (Pass){(int)i, 0, term};
        plan->passes[plan->pass_count - 1].run_count++;
    }
}

/* `rows` says where each row starts, from `origin` in the left operand as it is staged. */
static void make_plan(PreparedRoutine *prepared, const RoutineOperand *rows,
                      const RoutineOperand *terms, int64_t columns, int64_t groups, int64_t origin)
{
    Plan *plan = NEW_PLAN(prepared, Plan);
    int64_t depth = operand_count(terms);
    plan->panels = panels_plan(prepared, depth, columns / groups);
    plan->groups = groups;
    plan->group_channels = prepared->left.used.sizes[1] / groups;
    plan->row_count = operand_count(rows);
    plan->row_offsets = ARENA_NEW(&prepared->session->arena, int64_t, plan->row_count);
    for (int64_t i = 0; i < plan->row_count; i++)
        plan->row_offsets[i] = origin + layout_offset(rows, rows->rank, i);
    plan_passes(prepared, plan, terms);
    plan->block_rows = panels_size(&plan->panels) <= CACHED_WEIGHT
                           ? FEW_ROWS
                           : MAX(CACHED_LEFT / divide_up(depth, plan->pass_count), FEW_ROWS);
    prepared->packed_size = sizeof(float) * groups * panels_size(&plan->panels);
    prepared->bias = stage_rows(prepared, &prepared->routine.bias);
}

static bool prepare_product(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    const RoutineOperand *right = &routine->right;
    int last = right->rank - 1;
    prepared->left = stage_lines(prepared, &routine->left);
    prepared->result = stage_rows(prepared, &routine->result);
    prepared->right = stage_floats(
        prepared, &(RoutineOperand){right->dtype,
                                    right->buffer,
                                    3,
                                    {1, right->sizes[last], right->sizes[last - 1]},
                                    {0, right->strides[last], right->strides[last - 1]}});
    RoutineOperand rows = prepared->left.used;
    rows.rank--;
    make_plan(prepared, &rows, &(RoutineOperand){.rank = 1, .sizes = {rows.sizes[last]}},
              right->sizes[last], 1, 0);
    return true;
}

/* As groups, outputs, the kernel and inputs. */
static StagedOperand stage_weight(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    RoutineOperand given = routine->right, weight = {given.dtype, given.buffer, given.rank + 1};
    given.sizes[0] /= routine->groups;
    weight.sizes[0] = routine->groups;
    weight.strides[0] = given.sizes[0] * given.strides[0];
    for (int i = 0; i < given.rank; i++) {
        int to = i >= 2 ? i : i == routine->is_transposed ? 1 : given.rank;
        weight.sizes[to] = given.sizes[i];
        weight.strides[to] = given.strides[i];
    }
    return stage_rows(prepared, &weight);
}

static bool prepare_convolution(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    int spatial = routine->left.rank - 2;
    bool is_transposed = routine->is_transposed;
    prepared->left = stage_padded(prepared);
    prepared->result = stage_channels_last(prepared, &routine->result);
    prepared->right = stage_weight(prepared);
    const RoutineOperand *image = &prepared->left.used;
    RoutineOperand rows = {
        .rank = 1 + spatial, .sizes = {image->sizes[0]}, .strides = {image->strides[0]}};
    RoutineOperand terms = {.rank = 1 + spatial};
    int64_t origin = is_transposed ? prepared->left.start : 0;
    for (int i = 0; i < spatial; i++) {
        rows.sizes[1 + i] = routine->result.sizes[2 + i];
        rows.strides[1 + i] = image->strides[2 + i] * (is_transposed ? 1 : routine->stride[i]);
        terms.sizes[i] = routine->right.sizes[2 + i];
        terms.strides[i] = image->strides[2 + i] * routine->dilation[i] * (is_transposed ? -1 : 1);
        origin += is_transposed ? image->strides[2 + i] * routine->padding_before[i] : 0;
    }
    terms.sizes[spatial] = image->sizes[1] / routine->groups;
    /* Neighbouring pixels are one run. */
    if (routine->dilation[spatial - 1] == 1 && routine->groups == 1 && !is_transposed)
        terms.sizes[--terms.rank - 1] *= image->sizes[1];
    make_plan(prepared, &rows, &terms, routine->result.sizes[1], routine->groups, origin);
    prepared->packed_size += sizeof(float); /* for the sum of its squares */
    return true;
}

/* Counted through the groups, with its columns among all of the result's. */
static Panel find_panel(const Plan *plan, int64_t index)
{
    int64_t group = index / plan->panels.count;
    Panel panel = panels_at(&plan->panels, index % plan->panels.count);
    panel.first += group * plan->panels.columns;
    panel.end += group * plan->panels.columns;
    panel.offset += group * panels_size(&plan->panels);
    return panel;
}

static int64_t count_elements(const Plan *plan)
{
    return plan->groups * panels_size(&plan->panels);
}

/* Into `result`. The staged weight has its columns evenly spaced, and its terms. */
static void pack_share(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    const RoutineOperand *weight = &prepared->right.used;
    ThreadShare share = threads_part(plan->groups * plan->panels.count);
    for (int64_t i = share.begin; i < share.end; i++)
        panel_pack(&plan->panels, find_panel(plan, i), at->result, at->right,
                   weight->strides[weight->rank - 1], weight->strides[1]);
}

static bool pack(const PreparedRoutine *prepared, float *packed, float *weight)
{
    session_share(pack_share, prepared, &(Operands){packed, .right = weight},
                  count_elements(prepared->plan) >= PARALLEL_ELEMENTS);
    return true;
}

static bool pack_convolution(const PreparedRoutine *prepared, float *packed, float *weight)
{
    int64_t size = count_elements(prepared->plan);
    pack(prepared, packed, weight);
    packed[size] = prepared->session->micro->product->sum_squares(packed, size);
    return true;
}

/* Padding is multiplied like any pixel, and a zero adds nothing only if its weight is finite. */
static bool has_finite_weight(const PreparedRoutine *prepared, const Operands *at)
{
    return isfinite(at->right[count_elements(prepared->plan)]);
}

/* The columns of `block` count panels. */
static void multiply_block(const PreparedRoutine *prepared, const Operands *at, Tile block)
{
    const Plan *plan = prepared->plan;
    int64_t columns = plan->groups * plan->panels.columns;
    Strip rows = {.row_count = block.row_end - block.row_begin,
                  .result = at->result + block.row_begin * columns,
                  .result_pitch = columns,
                  .left = at->left,
                  .left_offsets = plan->row_offsets + block.row_begin,
                  .bias = at->bias};
    const Pass *last = plan->passes + plan->pass_count - 1;
    for (const Pass *pass = plan->passes; pass <= last; pass++, rows.adds = true) {
        rows.runs = plan->runs + pass->first_run;
        rows.run_count = pass->run_count;
        for (int64_t i = block.column_begin; i < block.column_end; i++) {
            bool wraps = i + 1 == block.column_end;
            Panel panel = find_panel(plan, i),
                  next = find_panel(plan, wraps ? block.column_begin : i + 1);
            Strip strip = panel_strip(rows, panel, at->right, pass->first_term);
            strip.left += i / plan->panels.count * plan->group_channels;
            if (!wraps || pass < last)
                strip.ahead = panel_strip(rows, next, at->right, pass[wraps].first_term).panel;
            prepared->session->micro->product->multiply(&strip);
            if (pass == last)
                epilogue_run(at->epilogue,
                             (Tile){block.row_begin, block.row_end, panel.first, panel.end});
        }
    }
}

/* Threads stand in a grid, which is as long as it can be the way that the tactics prefer. */
static Tile share_of_thread(const PreparedRoutine *prepared)
{
    const Plan *plan = prepared->plan;
    int64_t thread = threads_rank(), threads = threads_present();
    bool shares_columns = prepared->routine.tactics.shares_columns;
    int64_t panels = plan->groups * plan->panels.count;
    int64_t along = MIN(threads, shares_columns ? panels : divide_up(plan->row_count, 8));
    while (threads % along)
        along--;
    int64_t across = shares_columns ? along : threads / along, down = threads / across;
    return (Tile){part_start(plan->row_count, thread / across, down),
                  part_start(plan->row_count, thread / across + 1, down),
                  part_start(panels, thread % across, across),
                  part_start(panels, thread % across + 1, across)};
}

static void multiply_share(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    Tile share = share_of_thread(prepared), block = share;
    int64_t rows = share.row_end - share.row_begin, blocks = divide_up(rows, plan->block_rows);
    for (int64_t i = 0; i < blocks; i++) {
        block.row_begin = share.row_begin + part_start(rows, i, blocks);
        block.row_end = share.row_begin + part_start(rows, i + 1, blocks);
        multiply_block(prepared, at, block);
    }
}

static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    session_share(multiply_share, prepared, at,
                  MAX(plan->row_count, 8) * count_elements(plan) >= PARALLEL_TERMS);
    return true;
}

const Algorithm direct_product = {prepare_product, run, pack, true};
const Algorithm direct_convolution = {
    prepare_convolution,      run, pack_convolution, true, .accepts = has_finite_weight,
    .fallback = METHOD_ONEDNN};
const Algorithm unchecked_convolution = {prepare_convolution, run, pack, true};
