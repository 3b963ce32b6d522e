/* The gradient of a convolution's weight. For each tap of the kernel it is a product that sums over
 * pixels: of the image as that tap sees it, and the gradient of the result.
 *
 * A thread takes a chunk of pixels at a time. It packs their gradient into panels, and turns the
 * image under them, a few channels at a time, into a row for each channel. */
#include "codegen/library/panels.h"
#include "codegen/library/slabs.h"

enum { CHUNK_PIXELS = 256, BLOCK_CHANNELS = 48, BLOCK_COLUMNS = 256 };

/* Pixels of the result, and the first and last of the image that they read. */
typedef struct {
    int64_t begin, end, least, most;
} Chunk;

typedef struct {
    Panels panels; /* of the outputs of one group */
    int64_t channels, taps;
    Chunk *chunks;
    Slabs slabs;
    int64_t column_blocks, channel_blocks; /* of one group */
    /* Each thread's desk has the panels, then the image. */
    int64_t desk_size, image_start, image_pitch;
    size_t desks_offset;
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

/* As inputs, the kernel and outputs. */
static RoutineOperand lay_out_sums(RoutineOperand sums)
{
    int64_t stride = sums.sizes[0];
    sums.strides[0] = 1;
    for (int i = sums.rank - 1; i >= 1; stride *= sums.sizes[i--])
        sums.strides[i] = stride;
    return sums;
}

static bool prepare(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    const int64_t *sizes = routine->result.sizes;
    prepared->left = stage_own_dtype(prepared, &routine->left, 1);
    prepared->right = stage_own_dtype(prepared, &routine->right, 1);
    prepared->result = stage_as(prepared, &routine->result, lay_out_sums(routine->result));
    int64_t pixels = operand_count(&routine->right) / sizes[0],
            chunks = divide_up(pixels, CHUNK_PIXELS);
    Plan *plan = NEW_PLAN(prepared, Plan);
    *plan = (Plan){panels_plan(prepared, CHUNK_PIXELS, sizes[0] / routine->groups), sizes[1],
                   operand_count(&routine->result) / sizes[0] / sizes[1],
                   .slabs = slabs_plan(prepared, chunks, operand_count(&routine->result)),
                   .channel_blocks = divide_up(sizes[1], BLOCK_CHANNELS)};
    int64_t width = panels_widest(&plan->panels);
    plan->panels.dtype = prepared->right.used.dtype;
    plan->column_blocks = divide_up(
        plan->panels.count,
        MAX(BLOCK_COLUMNS / plan->panels.lanes * plan->panels.count / plan->panels.vectors, 1));
    plan->image_start = CHUNK_PIXELS * width * divide_up(plan->panels.count, plan->column_blocks);
    /* An odd number of cache lines keeps the rows out of each other's sets. */
    plan->image_pitch = (divide_up(plan_chunks(prepared, plan, pixels, chunks), 16) | 1) * 16;
    plan->desk_size = plan->image_start + plan->image_pitch * MIN(plan->channels, BLOCK_CHANNELS);
    plan->desks_offset = session_reserve_desks(prepared, &plan->desk_size);
    return true;
}

/* A part of the sums of one slab and group. Its rows count blocks of channels, and its columns
 * panels. */
typedef struct {
    int64_t group;
    Tile tile;
    float *sums, *desk;
} Task;

static Panel find_panel(const Plan *plan, const Task *task, int64_t index)
{
    Panel panel = panels_at(&plan->panels, index);
    panel.offset -= panels_at(&plan->panels, task->tile.column_begin).offset;
    return panel;
}

/* Of what is read after the chunk's `block`th channels: the image's next channels or the next
 * chunk's gradient, whichever the task has more of. */
static Lookahead plan_fetch(const PreparedRoutine *prepared, const Operands *at, const Task *task,
                            const Chunk *chunk, int64_t block)
{
    const Plan *plan = prepared->plan;
    int64_t blocks = task->tile.row_end - task->tile.row_begin, pixels = chunk->end - chunk->begin;
    int64_t first = panels_at(&plan->panels, task->tile.column_begin).first;
    int64_t columns = panels_at(&plan->panels, task->tile.column_end - 1).end - first;
    int64_t channels = MIN(plan->channels, BLOCK_CHANNELS),
            work = pixels * plan->taps * channels * columns;
    bool is_image = blocks * channels > columns;
    const RoutineOperand *next = is_image ? &prepared->left.used : &prepared->right.used;
    int64_t pitch = next->sizes[1], size = element_bytes(next->dtype), place;
    if (is_image) {
        bool wraps = block + 1 == task->tile.row_end;
        place = (wraps ? chunk->most : chunk->least) * pitch + task->group * plan->channels +
                (wraps ? task->tile.row_begin : block + 1) * BLOCK_CHANNELS;
    } else {
        place = (chunk->end + (block - task->tile.row_begin) * pixels / blocks) * pitch +
                task->group * plan->panels.columns + first;
    }
    return panels_look_ahead(&plan->panels,
                             element_at(next->dtype, is_image ? at->left : at->right, place),
                             is_image ? chunk->most - chunk->least + 1 : divide_up(pixels, blocks),
                             (is_image ? channels : columns) * size, pitch * size, work);
}

static void sum_channels(const PreparedRoutine *prepared, const Operands *at, const Task *task,
                         const Chunk *chunk, int64_t block, bool adds)
{
    const Plan *plan = prepared->plan;
    const Routine *routine = &prepared->routine;
    const Micro *micro = prepared->session->micro;
    int64_t first = block * BLOCK_CHANNELS, count = MIN(plan->channels - first, BLOCK_CHANNELS);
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
                                task->group * plan->panels.columns,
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
            Strip strip = panel_strip(rows, find_panel(plan, task, i), task->desk, 0);
            micro->product->multiply(&strip);
        }
    }
}

static void sum_chunk(const PreparedRoutine *prepared, const Operands *at, const Task *task,
                      const Chunk *chunk, bool adds)
{
    const Plan *plan = prepared->plan;
    int64_t outputs = prepared->routine.result.sizes[0];
    Panels panels = plan->panels;
    panels.depth = chunk->end - chunk->begin;
    for (int64_t i = task->tile.column_begin; i < task->tile.column_end; i++)
        panel_pack(&panels, find_panel(plan, task, i), task->desk,
                   element_at(panels.dtype, at->right,
                              chunk->begin * outputs + task->group * panels.columns),
                   outputs, 1);
    for (int64_t block = task->tile.row_begin; block < task->tile.row_end; block++)
        sum_channels(prepared, at, task, chunk, block, adds);
}

static void sum_share(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    int64_t groups = prepared->routine.groups, down = plan->channel_blocks,
            across = plan->column_blocks;
    ThreadShare share = threads_part(plan->slabs.count * groups * across * down);
    for (int64_t begin = share.begin, end; begin < share.end; begin = end) {
        int64_t number = begin / down, slab = number / across / groups;
        end = MIN((number + 1) * down, share.end);
        Task task = {number / across % groups,
                     {begin - number * down, end - number * down,
                      part_start(plan->panels.count, number % across, across),
                      part_start(plan->panels.count, number % across + 1, across)},
                     slab_sums(prepared, &plan->slabs, slab, at->result),
                     session_desk(prepared, plan->desks_offset, plan->desk_size)};
        ThreadShare chunks = slab_items(&plan->slabs, slab);
        for (int64_t i = chunks.begin; i < chunks.end; i++)
            sum_chunk(prepared, at, &task, &plan->chunks[i], i > chunks.begin);
    }
    slabs_add_up(prepared, &plan->slabs, at->result);
}

static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    const Routine *routine = &prepared->routine;
    int64_t pixels = operand_count(&routine->right) / routine->right.sizes[1];
    session_share(sum_share, prepared, at,
                  operand_count(&routine->result) * pixels >= PARALLEL_TERMS);
    return true;
}

const Algorithm tapped_weight_gradient = {prepare, run};
