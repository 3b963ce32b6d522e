/* 3x3 convolutions by Winograd's minimal filtering (Lavin and Gray, 2016).
 *
 * The result is cut into squares. The input under each is transformed to as many points, at each
 * of which all the squares and the transformed weight make one matrix product. A last transform
 * takes a square's points back to pixels. Squares go through all three in blocks.
 *
 * The squares are 2x2, since only then is each result made from the pixels of its own window and no
 * others. In larger ones the others enter and cancel, which NaNs and rounding errors do not. Within
 * a window there is still some cancelling, which `accepts` bounds. */
#include <float.h>
#include <math.h>
#include <stdatomic.h>

#include "codegen/library/panels.h"
#include "codegen/library/squares.h"

enum {
    WIDEST_PANEL = PANEL_LIMIT * WINOGRAD_CHANNELS,
    /* In elements. With a weight this small in its cache, each thread does blocks of its own. */
    CACHED_WEIGHT = 10 << 15,
    OWN_SQUARES = 24,
    SHARED_SQUARES = 128,
    PACKED_INPUTS = 32,
};

typedef struct {
    Squares squares;
    Panels panels; /* of each point */
    bool is_shared;
    int64_t block_limit;
    int64_t input_pitch, output_pitch, weight_pitch; /* from one point to the next */
    int64_t block_size;
    size_t blocks_offset;
    float *zeros;      /* a pixel of padding */
    int64_t desk_size; /* for a piece of the weight, or a line of squares of a narrow result */
    size_t desks_offset;
} Plan;

/* Squares, and the part of their work that this thread does. */
typedef struct {
    int64_t first, count;
    float *inputs, *outputs, *waste; /* the last is for pixels past the result's edge */
    int64_t member, members;
} Block;

static bool prepare(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    int64_t inputs = routine->left.sizes[1], outputs = routine->result.sizes[1];
    Plan *plan = NEW_PLAN(prepared, Plan);
    *plan = (Plan){squares_of(&routine->result), panels_plan(prepared, inputs, outputs)};
    plan->is_shared = POINTS * inputs * outputs > CACHED_WEIGHT;
    plan->block_limit = MIN(plan->is_shared ? SHARED_SQUARES : OWN_SQUARES, plan->squares.count);
    plan->input_pitch = plan->block_limit * inputs + SKEW;
    plan->output_pitch = plan->block_limit * outputs + SKEW;
    plan->weight_pitch = panels_size(&plan->panels) + SKEW;
    int64_t threads = prepared->session->thread_count;
    plan->block_size = POINTS * (plan->input_pitch + plan->output_pitch) + threads * outputs;
    plan->blocks_offset = session_reserve(prepared, sizeof(float) * plan->block_size *
                                                        (plan->is_shared ? 1 : threads));
    plan->zeros = ARENA_NEW(&prepared->session->arena, float, inputs);
    prepared->packed_size = sizeof(float) * (POINTS * plan->weight_pitch + 1);
    prepared->left = stage_channels_last(prepared, &routine->left);
    prepared->result = stage_own_dtype(prepared, &routine->result, 1);
    prepared->right = stage_in_place(&routine->right);
    plan->desk_size = MAX(TAPS * PACKED_INPUTS * panels_widest(&plan->panels),
                          plan->block_limit * outputs * SQUARE_SIDE * SQUARE_SIDE);
    plan->desks_offset = session_reserve_desks(prepared, &plan->desk_size);
    prepared->bias = stage_rows(prepared, &routine->bias);
    return true;
}

/* Of some inputs of a panel's filters. It adds up the squares of each tap too. A transposed
 * convolution is the plain one of its kernels turned round. */
static void pack_inputs(const PreparedRoutine *prepared, const Operands *at, Panel panel,
                        int64_t first, float squares[TAPS][WIDEST_PANEL])
{
    const Plan *plan = prepared->plan;
    const Micro *micro = prepared->session->micro;
    const RoutineOperand *weight = &prepared->right.used;
    bool is_turned = prepared->routine.is_transposed;
    int64_t count = MIN(plan->panels.depth - first, PACKED_INPUTS);
    RoutineOperand source = {weight->dtype,
                             .rank = 4,
                             {panel.end - panel.first, 3, 3, count},
                             {weight->strides[is_turned], weight->strides[2], weight->strides[3],
                              weight->strides[!is_turned]}};
    float *desk = session_desk(prepared, plan->desks_offset, plan->desk_size), *points[POINTS];
    panel_fill(micro, desk, panel.pitch, &source,
               element_at(weight->dtype, at->right,
                          panel.first * source.strides[0] + first * source.strides[3]));
    const float *taps[TAPS];
    for (int64_t tap = 0; tap < TAPS; tap++) {
        taps[tap] = desk + (is_turned ? TAPS - 1 - tap : tap) * count * panel.pitch;
        micro->convolution->add_squares(squares[tap], taps[tap], count, panel.pitch);
    }
    for (int64_t point = 0; point < POINTS; point++)
        points[point] =
            at->result + point * plan->weight_pitch + panel.offset + first * panel.pitch;
    micro->convolution->winograd_weights(points, taps, count * panel.pitch, NULL);
}

/* The square of its length. That is infinite if it holds a NaN, or if it masks a part of the
 * window: the pixels there would have to cancel. Training leaves some filters so
 * small that their squares vanish, and so do their errors. */
static double measure_filter(float squares[TAPS][WIDEST_PANEL], int64_t column)
{
    double sum = FLT_MIN;
    int masked = 0;
    for (int tap = 0; tap < TAPS; tap++) {
        masked += squares[tap][column] == 0;
        sum += squares[tap][column];
    }
    return isnan(sum) || (masked && sum > 0x1p-100) ? INFINITY : sum;
}

/* Into `result`. It leaves the square of its longest filter's length on its desk. */
static void pack_share(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    double longest = 0;
    ThreadShare share = threads_part(plan->panels.count);
    for (int64_t i = share.begin; i < share.end; i++) {
        Panel panel = panels_at(&plan->panels, i);
        float squares[TAPS][WIDEST_PANEL] = {0};
        for (int64_t input = 0; input < plan->panels.depth; input += PACKED_INPUTS)
            pack_inputs(prepared, at, panel, input, squares);
        for (int64_t column = 0; column < panel.end - panel.first; column++)
            longest = fmax(longest, measure_filter(squares, column));
    }
    session_desk(prepared, plan->desks_offset, plan->desk_size)[0] = (float)longest;
}

/* After the points comes the most that the square of a pixel's length may be. */
static bool pack(const PreparedRoutine *prepared, float *packed, float *weight)
{
    const Plan *plan = prepared->plan;
    float *desks = session_scratch(prepared, plan->desks_offset);
    double longest = 0;
    for (int i = 0; i < prepared->session->thread_count; i++)
        desks[i * plan->desk_size] = 0;
    session_share(pack_share, prepared, &(Operands){packed, .right = weight}, true);
    for (int i = 0; i < prepared->session->thread_count; i++)
        longest = fmax(longest, desks[i * plan->desk_size]);
    packed[POINTS * plan->weight_pitch] = (float)fmin(REACH_LIMIT * REACH_LIMIT / longest, FLT_MAX);
    return true;
}

/* The vectors whose reach is limited are the pixels and the filters. A NaN, an infinity or a square
 * that overflows fails the test; FLT_MIN covers those that vanish. */
static void check_share(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    const Micro *micro = prepared->session->micro;
    int64_t channels = plan->panels.depth, count = operand_count(&prepared->left.used);
    float limit = at->right[POINTS * plan->weight_pitch] - FLT_MIN;
    ThreadShare pixels = threads_part(count / channels);
    bool fits = true;
    for (int64_t i = pixels.begin; fits && i < pixels.end; i++)
        fits = micro->product->sum_squares(at->left + i * channels, channels) < limit;
    if (!fits)
        *(atomic_bool *)at->notes = false;
}

static bool accepts(const PreparedRoutine *prepared, const Operands *at)
{
    atomic_bool fits = true;
    session_share(check_share, prepared, &(Operands){.left = at->left, at->right, .notes = &fits},
                  true);
    return fits;
}

static void transform_inputs(const PreparedRoutine *prepared, const Operands *at,
                             const Block *block)
{
    const Plan *plan = prepared->plan;
    float *pixels[POINTS], *points[POINTS];
    for (int64_t i = part_start(block->count, block->member, block->members);
         i < part_start(block->count, block->member + 1, block->members); i++) {
        Corner corner =
            square_window(&prepared->routine, square_corner(&plan->squares, block->first + i));
        square_pixels(&prepared->left.used, at->left, corner, SQUARE_SPAN, plan->zeros, pixels);
        for (int64_t point = 0; point < POINTS; point++)
            points[point] = block->inputs + point * plan->input_pitch + i * plan->panels.depth;
        prepared->session->micro->convolution->winograd_inputs(points, (const float *const *)pixels,
                                                               plan->panels.depth, NULL);
    }
}

static void multiply_points(const PreparedRoutine *prepared, const Operands *at, const Block *block)
{
    const Plan *plan = prepared->plan;
    const Panels *panels = &plan->panels;
    int64_t tasks = POINTS * panels->count;
    int64_t end = part_start(tasks, block->member + 1, block->members);
    for (int64_t task = part_start(tasks, block->member, block->members); task < end; task++) {
        int64_t point = task / panels->count;
        Strip rows = {.row_count = block->count,
                      .result = block->outputs + point * plan->output_pitch,
                      .result_pitch = panels->columns,
                      .left = block->inputs + point * plan->input_pitch,
                      .left_pitch = panels->depth,
                      .runs = &(TermRun){0, panels->depth},
                      .run_count = 1};
        Panel panel = panels_at(panels, task % panels->count);
        Strip strip = panel_strip(rows, panel, at->right + point * plan->weight_pitch, 0);
        int64_t size = panel.pitch * panels->depth;
        Lookahead fetch = panels_look_ahead(panels, strip.panel + size, 1, sizeof(float) * size,
                                            sizeof(float) * size, block->count * size);
        strip.fetch = &fetch;
        prepared->session->micro->product->multiply(&strip);
    }
}

/* Of `count` squares that lie side by side, from the block's `first` on. */
static void finish_squares(const PreparedRoutine *prepared, const Operands *at, const Block *block,
                           int64_t first, int64_t count)
{
    const Plan *plan = prepared->plan;
    const int64_t *sizes = prepared->routine.result.sizes;
    Corner corner = square_corner(&plan->squares, block->first + first);
    int64_t columns = sizes[1], row = (corner.image * sizes[2] + corner.y) * sizes[3] + corner.x;
    int64_t height = MIN(sizes[2] - corner.y, SQUARE_SIDE),
            width = MIN(sizes[3] - corner.x, count * SQUARE_SIDE);
    bool narrows = prepared->result.used.dtype != DTYPE_FLOAT;
    float *sums = narrows ? session_desk(prepared, plan->desks_offset, plan->desk_size)
                          : at->result + row * columns;
    RoutineOperand band = {.sizes = {1, columns, height, width},
                           {0, 1, (narrows ? width : sizes[3]) * columns, columns}};
    for (int64_t i = 0; i < count; i++) {
        float *pixels[POINTS];
        const float *points[POINTS];
        square_pixels(&band, sums, (Corner){.x = i * SQUARE_SIDE}, SQUARE_SIDE, block->waste,
                      pixels);
        for (int64_t point = 0; point < POINTS; point++)
            points[point] = block->outputs + point * plan->output_pitch + (first + i) * columns;
        prepared->session->micro->convolution->winograd_outputs(pixels, points, columns, at->bias);
    }
    for (int64_t y = 0; y < height; y++, row += sizes[3])
        session_finish(prepared, at, (Tile){row, row + width, 0, columns},
                       sums + y * band.strides[2], columns);
}

static void transform_outputs(const PreparedRoutine *prepared, const Operands *at,
                              const Block *block)
{
    const Plan *plan = prepared->plan;
    int64_t end = part_start(block->count, block->member + 1, block->members);
    for (int64_t i = part_start(block->count, block->member, block->members), count; i < end;
         i += count) {
        count = MIN(end - i, plan->squares.across - (block->first + i) % plan->squares.across);
        finish_squares(prepared, at, block, i, count);
    }
}

static void wait_for_members(const Block *block)
{
    if (block->members > 1)
        threads_meet();
}

static void convolve_share(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    int64_t thread = threads_rank(), threads = threads_present();
    int64_t team = plan->is_shared ? 0 : thread, teams = plan->is_shared ? 1 : threads;
    Block block = {.member = thread - team, .members = threads / teams};
    block.inputs = session_scratch(prepared, plan->blocks_offset) + team * plan->block_size;
    block.outputs = block.inputs + POINTS * plan->input_pitch;
    block.waste = block.outputs + POINTS * plan->output_pitch + thread * plan->panels.columns;
    int64_t first = part_start(plan->squares.count, team, teams);
    int64_t count = part_start(plan->squares.count, team + 1, teams) - first;
    for (int64_t i = 0, blocks = divide_up(count, plan->block_limit); i < blocks; i++) {
        block.first = first + part_start(count, i, blocks);
        block.count = first + part_start(count, i + 1, blocks) - block.first;
        transform_inputs(prepared, at, &block);
        wait_for_members(&block);
        multiply_points(prepared, at, &block);
        wait_for_members(&block);
        transform_outputs(prepared, at, &block);
    }
}

static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    session_share(convolve_share, prepared, at, true);
    return true;
}

const Algorithm winograd_convolution = {
    prepare, run, pack, true, .accepts = accepts, .fallback = METHOD_PANELS};
