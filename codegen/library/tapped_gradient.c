/* The gradient of a weight as a product for each tap of the kernel: of the image as that tap sees
 * it, and the gradient of the result. The image is turned into a row for each channel. */
#include "codegen/library/weight_gradient.h"

enum { CHUNK_PIXELS = 256 };

/* Pixels of the result, and the first and last of the image that they read. */
typedef struct {
    int64_t begin, end, least, most;
} Chunk;

typedef struct {
    GradientPlan tasks;
    int64_t channels, taps;
    Chunk *chunks;
    int64_t image_start, image_pitch; /* each thread's desk has the panels, then the image */
} Plan;

/* What the tap sees in one line of the result, as terms that count pixels. */
static TermRun find_run(const Routine *routine, int64_t line, int64_t tap)
{
    const int64_t *image = routine->left.sizes, *result = routine->right.sizes,
                  *kernel = routine->result.sizes;
    int last = routine->left.rank - 1;
    int64_t stride = routine->stride[last - 2], scale = image[last], start = line * result[last];
    int64_t pixel =
        tap % kernel[last] * routine->dilation[last - 2] - routine->padding_before[last - 2];
    int64_t first = divide_up(MAX(-pixel, 0), stride);
    int64_t end = MIN(divide_up(MAX(image[last] - pixel, 0), stride), result[last]);
    for (int i = last - 1; i >= 2; scale *= image[i], line /= result[i--]) {
        tap /= kernel[i + 1];
        int64_t place = line % result[i] * routine->stride[i - 2] +
                        tap % kernel[i] * routine->dilation[i - 2] - routine->padding_before[i - 2];
        if (place < 0 || place >= image[i])
            return (TermRun){0};
        pixel += place * scale;
    }
    return (TermRun){line * scale + pixel + first * stride, MAX(end - first, 0), start + first};
}

/* Gives how many there are. Their terms count from the chunk's first. */
static int find_runs(const Routine *routine, const Chunk *chunk, int64_t tap, TermRun *runs)
{
    int last = routine->left.rank - 1, count = 0;
    int64_t width = routine->right.sizes[last], stride = routine->stride[last - 2];
    for (int64_t line = chunk->begin / width; line * width < chunk->end; line++) {
        TermRun run = find_run(routine, line, tap);
        int64_t first = MAX(run.term, chunk->begin), end = MIN(run.term + run.length, chunk->end);
        if (first >= end)
            continue;
        run =
            (TermRun){run.offset + (first - run.term) * stride, end - first, first - chunk->begin};
        TermRun *before = count ? &runs[count - 1] : NULL;
        if (before && before->offset + before->length * stride == run.offset &&
            before->term + before->length == run.term)
            before->length += run.length;
        else
            runs[count++] = run;
    }
    return count;
}

/* Gives the most pixels of the image that any reads. */
static int64_t plan_chunks(PreparedRoutine *prepared, Plan *plan, int64_t pixels, int64_t count)
{
    const Routine *routine = &prepared->routine;
    int64_t stride = routine->stride[routine->left.rank - 3], longest = 0;
    plan->chunks = ARENA_NEW(&prepared->session->arena, Chunk, count);
    for (int64_t i = 0; i < count; i++) {
        Chunk *chunk = &plan->chunks[i];
        *chunk = (Chunk){part_start(pixels, i, count), part_start(pixels, i + 1, count), INT64_MAX};
        for (int64_t tap = 0; tap < plan->taps; tap++) {
            TermRun runs[CHUNK_PIXELS];
            for (int j = find_runs(routine, chunk, tap, runs) - 1; j >= 0; j--) {
                chunk->least = MIN(chunk->least, runs[j].offset);
                chunk->most = MAX(chunk->most, runs[j].offset + (runs[j].length - 1) * stride);
            }
        }
        chunk->least = MIN(chunk->least, chunk->most);
        longest = MAX(longest, chunk->most - chunk->least + 1);
    }
    return longest;
}

/* Of what is read after the chunk's `block`th channels: the image's next channels or the next
 * chunk's gradient, whichever the task has more of. */
static Lookahead plan_fetch(const PreparedRoutine *prepared, const Operands *at,
                            const GradientTask *task, const Chunk *chunk, int64_t block)
{
    const Plan *plan = prepared->plan;
    int64_t blocks = task->tile.row_end - task->tile.row_begin, pixels = chunk->end - chunk->begin;
    int64_t first = panels_at(&plan->tasks.panels, task->tile.column_begin).first;
    int64_t columns = panels_at(&plan->tasks.panels, task->tile.column_end - 1).end - first;
    int64_t channels = MIN(plan->channels, BLOCK_CHANNELS),
            work = pixels * plan->taps * channels * columns;
    bool is_image = blocks * channels > columns;
    const RoutineOperand *next = is_image ? &prepared->left.used : &prepared->right.used;
    int64_t pitch = next->sizes[1], size = element_bytes(next->dtype), place;
    if (is_image) {
        bool wraps = block + 1 == task->tile.row_end;
        place = (wraps ? chunk->most : chunk->least) * pitch + task->group * plan->channels +
                gradient_channels(prepared, wraps ? task->tile.row_begin : block + 1).begin;
    } else {
        place = (chunk->end + (block - task->tile.row_begin) * pixels / blocks) * pitch +
                task->group * plan->tasks.panels.columns + first;
    }
    return panels_look_ahead(&plan->tasks.panels,
                             element_at(next->dtype, is_image ? at->left : at->right, place),
                             is_image ? chunk->most - chunk->least + 1 : divide_up(pixels, blocks),
                             (is_image ? channels : columns) * size, pitch * size, work);
}

static void sum_channels(const PreparedRoutine *prepared, const Operands *at,
                         const GradientTask *task, const Chunk *chunk, int64_t block, bool adds)
{
    const Plan *plan = prepared->plan;
    const Routine *routine = &prepared->routine;
    const Micro *micro = prepared->session->micro;
    ThreadShare channels = gradient_channels(prepared, block);
    int64_t first = channels.begin, count = channels.end - first;
    int64_t inputs = routine->left.sizes[1], outputs = routine->result.sizes[0];
    CopyAxis pixels = {chunk->most - chunk->least + 1, 1, inputs};
    float *image = task->desk + plan->image_start;
    Dtype dtype = prepared->left.used.dtype;
    micro->copy->copy(
        &(CopyShape){DTYPE_FLOAT, dtype, pixels, {count, plan->image_pitch, 1}, {1}}, image,
        element_at(dtype, at->left, chunk->least * inputs + task->group * plan->channels + first));
    Lookahead fetch = plan_fetch(prepared, at, task, chunk, block);
    for (int64_t tap = 0; tap < plan->taps; tap++) {
        TermRun runs[CHUNK_PIXELS];
        Strip rows = {count,
                      .result = task->sums + (first * plan->taps + tap) * outputs +
                                task->group * plan->tasks.panels.columns,
                      .result_pitch = plan->taps * outputs,
                      .left = image,
                      .left_pitch = plan->image_pitch,
                      .runs = runs,
                      .run_count = find_runs(routine, chunk, tap, runs),
                      .adds = adds,
                      .fetch = &fetch,
                      .term_step = routine->stride[routine->left.rank - 3]};
        for (int i = 0; i < rows.run_count; i++)
            runs[i].offset -= chunk->least;
        for (int64_t i = task->tile.column_begin; i < task->tile.column_end; i++) {
            Strip strip = panel_strip(rows, gradient_panel(&plan->tasks, task, i), task->desk, 0);
            micro->product->multiply(&strip);
        }
    }
}

static void sum_chunk(const PreparedRoutine *prepared, const Operands *at, const GradientTask *task,
                      int64_t number, bool adds)
{
    const Plan *plan = prepared->plan;
    const Chunk *chunk = &plan->chunks[number];
    int64_t outputs = prepared->routine.result.sizes[0];
    Panels panels = plan->tasks.panels;
    panels.depth = chunk->end - chunk->begin;
    for (int64_t i = task->tile.column_begin; i < task->tile.column_end; i++)
        panel_pack(&panels, gradient_panel(&plan->tasks, task, i), task->desk,
                   element_at(panels.dtype, at->right,
                              chunk->begin * outputs + task->group * panels.columns),
                   outputs, 1);
    for (int64_t block = task->tile.row_begin; block < task->tile.row_end; block++)
        sum_channels(prepared, at, task, chunk, block, adds);
}

static bool prepare(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    const int64_t *sizes = routine->result.sizes;
    prepared->left = stage_own_dtype(prepared, &routine->left, 1);
    prepared->right = stage_own_dtype(prepared, &routine->right, 1);
    int64_t pixels = operand_count(&routine->right) / sizes[0],
            chunks = divide_up(pixels, CHUNK_PIXELS);
    Plan *plan = NEW_PLAN(prepared, Plan);
    *plan = (Plan){gradient_plan(prepared, chunks, CHUNK_PIXELS), sizes[1],
                   operand_count(&routine->result) / sizes[0] / sizes[1]};
    GradientPlan *tasks = &plan->tasks;
    tasks->sum_chunk = sum_chunk;
    tasks->panels.dtype = prepared->right.used.dtype;
    plan->image_start = CHUNK_PIXELS * tasks->widest;
    /* An odd number of cache lines keeps the rows out of each other's sets. */
    plan->image_pitch = (divide_up(plan_chunks(prepared, plan, pixels, chunks), 16) | 1) * 16;
    tasks->desk_size = plan->image_start + plan->image_pitch * MIN(plan->channels, BLOCK_CHANNELS);
    tasks->desks_offset = session_reserve_desks(prepared, &tasks->desk_size);
    return true;
}

const Algorithm tapped_weight_gradient = {prepare, gradient_run};
