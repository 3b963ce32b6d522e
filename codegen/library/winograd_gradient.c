/* The gradient of a 3x3 weight by Winograd's method, which is winograd.c run backwards. The image
 * under each square and the square's gradient are transformed to points. A product at each point
 * sums over the squares, and a last transform takes the points back to taps.
 *
 * Every term that enters is one of the same filter's, though it may be another tap's and cancel. */
#include <float.h>
#include <math.h>

#include "codegen/library/squares.h"
#include "codegen/library/weight_gradient.h"

enum {
    CHUNK_SQUARES = 128,
    SQUARE_PIXELS = SQUARE_SIDE * SQUARE_SIDE,
    MEASURED_PIXELS = 16, /* at a time, so that they stay in the cache */
};

typedef struct {
    GradientPlan tasks;
    Squares squares;
    float *zeros; /* a pixel of padding */
    /* Each thread's desk has the points of the gradient's panels, then those of a block of the
     * image, then their products. */
    int64_t image_start, products_start;
} Plan;

typedef struct {
    int64_t count;
    float *image[CHUNK_SQUARES][POINTS], *gradient[CHUNK_SQUARES][SQUARE_PIXELS];
} Chunk;

/* Some channels at all the points, each of which has a row of `width` for each square. */
typedef struct {
    float *start;
    int64_t width, pitch;
} Points;

static Points points_at(float *start, int64_t row_count, int64_t width)
{
    return (Points){start, width, row_count * width + SKEW};
}

static void find_points(Points points, int64_t row, float **rows)
{
    for (int64_t point = 0; point < POINTS; point++)
        rows[point] = points.start + point * points.pitch + row * points.width;
}

static void transform_squares(SquareTransform *transform, Points to, float *const *pixels,
                              int square_size, int64_t square_count, ThreadShare channels)
{
    for (int64_t i = 0; i < square_count; i++, pixels += square_size) {
        float *rows[POINTS];
        const float *from[POINTS];
        find_points(to, i, rows);
        for (int j = 0; j < square_size; j++)
            from[j] = pixels[j] + channels.begin;
        transform(rows, from, channels.end - channels.begin, NULL);
    }
}

static Points find_panel_points(const Plan *plan, const GradientTask *task, int64_t index,
                                int64_t square_count)
{
    Panel panel = gradient_panel(&plan->tasks, task, index);
    int64_t start = panel.offset + (index - task->tile.column_begin) * SKEW;
    return points_at(task->desk + POINTS * start, square_count, panel.pitch);
}

static void add_taps(const PreparedRoutine *prepared, const GradientTask *task, Points products,
                     ThreadShare channels, Panel panel, bool adds)
{
    int64_t outputs = prepared->routine.result.sizes[0];
    for (int64_t channel = channels.begin; channel < channels.end; channel++) {
        float *points[POINTS], *taps[TAPS];
        find_points(products, channel - channels.begin, points);
        for (int64_t tap = 0; tap < TAPS; tap++)
            taps[tap] = task->sums + (channel * TAPS + tap) * outputs + panel.first;
        const ConvolutionLoops *loops = prepared->session->micro->convolution;
        (adds ? loops->winograd_more_taps
              : loops->winograd_taps)(taps, (const float *const *)points, panel.pitch, NULL);
    }
}

static void sum_channels(const PreparedRoutine *prepared, const GradientTask *task,
                         const Chunk *chunk, int64_t block, bool adds)
{
    const Plan *plan = prepared->plan;
    const Micro *micro = prepared->session->micro;
    ThreadShare channels = gradient_channels(prepared, block);
    int64_t count = channels.end - channels.begin;
    Points image = points_at(task->desk + plan->image_start, chunk->count, count);
    transform_squares(micro->convolution->winograd_inputs, image, chunk->image[0], POINTS,
                      chunk->count, channels);
    for (int64_t i = task->tile.column_begin; i < task->tile.column_end; i++) {
        Points gradient = find_panel_points(plan, task, i, chunk->count);
        Points products = points_at(task->desk + plan->products_start, count, gradient.width);
        int64_t size = sizeof(float) * gradient.pitch;
        for (int64_t point = 0; point < POINTS; point++) {
            const float *panel = gradient.start + point * gradient.pitch;
            Lookahead fetch = panels_look_ahead(&plan->tasks.panels, panel + gradient.pitch, 1,
                                                size, size, count * gradient.pitch);
            micro->product->multiply(
                &(Strip){count, gradient.width, .result = products.start + point * products.pitch,
                         .result_pitch = products.width, .left = image.start + point * image.pitch,
                         .left_pitch = 1, .runs = &(TermRun){0, chunk->count}, .run_count = 1,
                         .panel = panel, .fetch = &fetch, .term_step = image.width});
        }
        add_taps(prepared, task, products, channels, panels_at(&plan->tasks.panels, i), adds);
    }
}

static void sum_chunk(const PreparedRoutine *prepared, const Operands *at, const GradientTask *task,
                      int64_t number, bool adds)
{
    const Plan *plan = prepared->plan;
    int64_t total = plan->squares.count, chunks = plan->tasks.slabs.item_count;
    int64_t first = part_start(total, number, chunks);
    Chunk chunk;
    chunk.count = part_start(total, number + 1, chunks) - first;
    for (int64_t i = 0; i < chunk.count; i++) {
        Corner corner = square_corner(&plan->squares, first + i);
        square_pixels(&prepared->right.used, at->right, corner, SQUARE_SIDE, plan->zeros,
                      chunk.gradient[i]);
        square_pixels(&prepared->left.used, at->left, square_window(&prepared->routine, corner),
                      SQUARE_SPAN, plan->zeros, chunk.image[i]);
    }
    for (int64_t i = task->tile.column_begin; i < task->tile.column_end; i++) {
        Panel panel = panels_at(&plan->tasks.panels, i);
        transform_squares(prepared->session->micro->convolution->winograd_gradients,
                          find_panel_points(plan, task, i, chunk.count), chunk.gradient[0],
                          SQUARE_PIXELS, chunk.count, (ThreadShare){panel.first, panel.end});
    }
    for (int64_t block = task->tile.row_begin; block < task->tile.row_end; block++)
        sum_channels(prepared, task, &chunk, block, adds);
}

static bool prepare(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    int64_t channels = routine->result.sizes[0] + routine->result.sizes[1];
    prepared->left = stage_channels_last(prepared, &routine->left);
    prepared->right = stage_channels_last(prepared, &routine->right);
    Squares squares = squares_of(&routine->right);
    Plan *plan = NEW_PLAN(prepared, Plan);
    *plan = (Plan){gradient_plan(prepared, divide_up(squares.count, CHUNK_SQUARES), CHUNK_SQUARES),
                   squares, ARENA_NEW(&prepared->session->arena, float, channels)};
    GradientPlan *tasks = &plan->tasks;
    tasks->sum_chunk = sum_chunk;
    plan->image_start = POINTS * (CHUNK_SQUARES * tasks->widest + SKEW * tasks->panels.count);
    plan->products_start = plan->image_start + POINTS * (CHUNK_SQUARES * BLOCK_CHANNELS + SKEW);
    int64_t products = POINTS * (BLOCK_CHANNELS * panels_widest(&tasks->panels) + SKEW);
    tasks->desk_size = MAX(plan->products_start + products, channels);
    tasks->desks_offset = session_reserve_desks(prepared, &tasks->desk_size);
    return true;
}

/* It adds to its desk the squares of each channel of the image, and then of the gradient. */
static void measure_share(const PreparedRoutine *prepared, const Operands *at)
{
    const GradientPlan *tasks = prepared->plan;
    const RoutineOperand *factors[] = {&prepared->left.used, &prepared->right.used};
    float *sums = session_desk(prepared, tasks->desks_offset, tasks->desk_size);
    for (int i = 0; i < COUNT_OF(factors); sums += factors[i++]->sizes[1]) {
        int64_t channels = factors[i]->sizes[1];
        ThreadShare pixels = threads_part(operand_count(factors[i]) / channels);
        for (int64_t first = pixels.begin; first < pixels.end; first += MEASURED_PIXELS)
            prepared->session->micro->convolution->add_squares(
                sums, (i ? at->right : at->left) + first * channels,
                MIN(pixels.end - first, MEASURED_PIXELS), channels);
    }
}

/* The square of its length, which is infinite if any holds a NaN. FLT_MIN covers what vanishes. */
static double longest_channel(const PreparedRoutine *prepared, int64_t first, int64_t count)
{
    const GradientPlan *tasks = prepared->plan;
    const float *desks = session_scratch(prepared, tasks->desks_offset);
    double longest = 0;
    for (int64_t channel = first; channel < first + count; channel++) {
        double sum = FLT_MIN;
        for (int i = 0; i < prepared->session->thread_count; i++)
            sum += desks[i * tasks->desk_size + channel];
        longest = isnan(sum) ? INFINITY : fmax(longest, sum);
    }
    return longest;
}

/* The vectors whose reach is limited are the channels. */
static bool accepts(const PreparedRoutine *prepared, const Operands *at)
{
    const GradientPlan *tasks = prepared->plan;
    int64_t outputs = prepared->routine.result.sizes[0], inputs = prepared->routine.result.sizes[1];
    float *desks = session_scratch(prepared, tasks->desks_offset);
    for (int i = 0; i < prepared->session->thread_count; i++)
        memset(desks + i * tasks->desk_size, 0, sizeof(float) * (inputs + outputs));
    session_share(measure_share, prepared, at, true);
    return longest_channel(prepared, 0, inputs) * longest_channel(prepared, inputs, outputs) <
           REACH_LIMIT * REACH_LIMIT;
}

const Algorithm winograd_weight_gradient = {prepare, gradient_run, .accepts = accepts,
                                            .fallback = METHOD_PANELS};
