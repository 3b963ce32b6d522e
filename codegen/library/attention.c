/* Attention. A thread takes a few bands of one head's queries through its keys, a block at a time,
 * and keeps a running softmax for each. So the scores never leave the nearest cache.
 *
 * Where a head has few queries, as in decoding, its keys and values are read where they lie, and
 * are cut into parts for the threads. How they are cut does not hang on the number of those. */
#include <math.h>
#include <string.h>

#include "codegen/library/heads.h"

enum {
    BLOCK_KEYS = 128,
    BANDS_AT_ONCE = 8,               /* share the copy of each block */
    IN_PLACE_ROWS = 2 * FEW_QUERIES, /* more repay a copy as Floats */
    PARTED_ROWS = 64,                /* more are shared out by themselves */
    PARTS_WANTED = 48,               /* over all the heads */
};

typedef struct {
    Heads heads;
    /* A head's rows are in bands of whole vectors, and then in bands of a few. */
    int64_t wide_rows, wide_count, band_count;
    int64_t part_count; /* of each head's keys */
    int headroom;       /* with which large values do not overflow on their way to a mean */
    size_t parts_offset, desks_offset;
    /* In a thread's desk, and then in each band's share of that. */
    int64_t keys, values, scores, mask, spare, bands, desk_size;
    int64_t sums, band_size;
} Plan;

typedef struct {
    Stretch rows;
    int64_t width; /* of its scores */
    bool is_few;
    float *queries; /* turned, unless they are few */
    float *sums;    /* of the values, times their weights */
    bool has_begun;
    Softmaxes softmaxes;
} Band;

/* Some bands of a head, and a part of its keys. */
typedef struct {
    const Plan *plan;
    Head head;
    float *desk, *parts;
    int64_t part;
    Stretch bands; /* none, after the last task */
    bool skips_future;
} Task;

/* Keys that lie in one piece. */
typedef struct {
    Stretch all, own; /* among all the head's, and among that piece's */
    const RoutineOperand *keys, *values;
} Block;

/* A block as it is read, and what is fetched meanwhile. */
typedef struct {
    Lines keys, values;
    Fetches fetches;
} Reading;

static void plan_bands(Plan *plan, int64_t lanes)
{
    const Heads *heads = &plan->heads;
    int64_t rest = heads->rows % lanes;
    if (heads->rows > IN_PLACE_ROWS)
        plan->wide_rows = heads->rows - (rest <= FEW_QUERIES ? rest : 0);
    plan->wide_count = divide_up(plan->wide_rows, BAND_VECTORS * lanes);
    plan->band_count = plan->wide_count + divide_up(heads->rows - plan->wide_rows, FEW_QUERIES);
}

/* For each row, a part leaves its sums and then its peak and its total. */
static int64_t part_pitch(const Heads *heads)
{
    return heads->value_pitch + 16;
}

static bool prepare(PreparedRoutine *prepared)
{
    Plan *plan = NEW_PLAN(prepared, Plan);
    *plan = (Plan){heads_plan(&prepared->routine), .part_count = 1};
    const Heads *heads = &plan->heads;
    int64_t lanes = prepared->session->micro->lanes, widest = BAND_VECTORS * lanes;
    plan_bands(plan, lanes);
    while (heads->length > INT64_C(1) << plan->headroom)
        plan->headroom++;
    if (heads->rows <= PARTED_ROWS && !prepared->routine.is_causal)
        plan->part_count = MAX(MIN(PARTS_WANTED / heads->count, heads->length / BLOCK_KEYS), 1);
    if (plan->part_count > 1)
        plan->parts_offset = session_reserve(prepared, sizeof(float) * heads->count * heads->rows *
                                                           plan->part_count * part_pitch(heads));

    desk_reserve(&plan->band_size, widest * heads->key_pitch);
    plan->sums = desk_reserve(&plan->band_size, widest * heads->value_pitch);
    int64_t *size = &plan->desk_size;
    plan->keys = desk_reserve(size, BLOCK_KEYS * heads->key_pitch);
    plan->values = desk_reserve(size, BLOCK_KEYS * heads->value_pitch);
    plan->scores = desk_reserve(size, BLOCK_KEYS * widest);
    plan->mask = desk_reserve(size, BLOCK_KEYS * widest);
    plan->spare = desk_reserve(size, MAX(BLOCK_KEYS, heads->depth) * widest);
    plan->bands = desk_reserve(size, BANDS_AT_ONCE * plan->band_size);
    plan->desks_offset =
        session_reserve(prepared, sizeof(float) * *size * prepared->session->thread_count);
    return true;
}

static int64_t band_start(const Task *task, int64_t index)
{
    const Plan *plan = task->plan;
    int64_t lanes = task->head.micro->lanes;
    if (index < plan->wide_count)
        return part_start(divide_up(plan->wide_rows, lanes), index, plan->wide_count) * lanes;
    return MIN(plan->wide_rows + (index - plan->wide_count) * FEW_QUERIES, plan->heads.rows);
}

static Stretch find_rows(const Task *task, Stretch bands)
{
    int64_t first = band_start(task, bands.first);
    return (Stretch){first, band_start(task, bands.first + bands.count) - first};
}

static void begin_band(const Task *task, Band *band, int64_t index, float *room)
{
    const Plan *plan = task->plan;
    const Head *head = &task->head;
    band->rows = find_rows(task, (Stretch){index, 1});
    band->is_few = index >= plan->wide_count;
    band->queries = room;
    band->sums = room + plan->sums;
    band->has_begun = false;
    if (band->is_few) {
        band->width = band->rows.count + (band->rows.count == 3);
        head_read_rows(head, &head->routine->left, band->rows, room, plan->heads.key_pitch);
    } else {
        band->width = round_up(band->rows.count, head->micro->lanes);
        head_turn_rows(head, &head->routine->left, band->rows, (Stretch){0, plan->heads.depth},
                       room, band->width, task->desk + plan->spare);
    }
    for (int i = 0; i < BAND_LIMIT; i++) {
        band->softmaxes.peaks[i] = -INFINITY;
        band->softmaxes.totals[i] = 0;
    }
}

/* Does the rows' last product, which makes means of their sums, and writes the results out. */
static void finish_rows(const Task *task, Stretch rows, const Softmaxes *softmaxes,
                        BlockProduct last)
{
    const Head *head = &task->head;
    const Routine *routine = head->routine;
    const float *totals = softmaxes->totals;
    float numbers[BAND_LIMIT];
    for (int64_t i = 0; i < rows.count; i++)
        numbers[i] = totals[i] == 0 && !routine->is_plain ? 0 : 1 / totals[i];
    Lines direct = head_find_rows(head, &routine->result, rows.first);
    last.factors = numbers;
    last.target = direct.at ? (float *)direct.at : last.result;
    last.target_pitch = direct.at ? direct.pitch : last.result_pitch;
    head->micro->attention->multiply(&last);
    if (!direct.at)
        head_write_rows(head, &routine->result, rows, last.result, last.result_pitch);
    if (!layout_is_given(&routine->log_sums))
        return;
    float gain = ldexpf(1, task->plan->headroom);
    for (int64_t i = 0; i < rows.count; i++)
        numbers[i] = totals[i] == 0 ? 0 : softmaxes->peaks[i] + logf(totals[i] * gain);
    head_write_rows(head, &routine->log_sums, rows, numbers, 1);
}

static intptr_t distance(const void *from, const void *to)
{
    return (intptr_t)((uintptr_t)to - (uintptr_t)from);
}

/* Those of the keys that the rows go through. */
static Stretch find_seen(const Task *task, Stretch rows, Stretch keys)
{
    return task->skips_future ? head_seen_keys(&task->head, rows, keys) : keys;
}

static void attend(const Task *task, Band *band, Stretch keys, Reading *reading)
{
    const Plan *plan = task->plan;
    const Heads *heads = &plan->heads;
    const AttentionLoops *loops = task->head.micro->attention;
    int32_t last_keys[BAND_LIMIT];
    ScoreBlock scored = {
        {task->desk + plan->scores}, task->desk + plan->mask, task->desk + plan->spare, last_keys};
    const Scores *scores = &scored.scores;
    head_prepare_scores(&task->head, &scored, band->rows, band->width, keys);
    if (band->is_few)
        loops->dot(scores, (Lines){band->queries, heads->key_pitch}, band->rows.count,
                   reading->keys, heads->depth, distance(reading->keys.at, reading->values.at));
    else
        loops->multiply(&(BlockProduct){keys.count, heads->depth, band->width, scores->at,
                                        band->width, reading->keys.at, reading->keys.pitch, 1,
                                        (Lines){band->queries, band->width, DTYPE_FLOAT},
                                        .fetches = &reading->fetches});
    loops->weigh(scores, &band->softmaxes, plan->headroom);
    BlockProduct weighted = {band->rows.count,   keys.count,
                             heads->width,       band->sums,
                             heads->value_pitch, scores->at,
                             .left_pitch = 1,    .left_step = band->width,
                             reading->values,    band->has_begun ? band->softmaxes.kept : NULL,
                             &reading->fetches};
    band->has_begun = true;
    if (plan->part_count == 1 &&
        keys.first + keys.count == find_seen(task, band->rows, (Stretch){0, heads->length}).count)
        finish_rows(task, band->rows, &band->softmaxes, weighted);
    else
        loops->multiply(&weighted);
}

/* The one that starts at that key. After the task's last, it has none. */
static Block find_block(const Task *task, int64_t first)
{
    const Routine *routine = task->head.routine;
    int64_t seam = routine->right.sizes[LENGTH];
    int64_t end = part_start(task->plan->heads.length, task->part + 1, task->plan->part_count);
    int64_t rest = (first < seam ? MIN(seam, end) : end) - first;
    int64_t count =
        rest > BLOCK_KEYS ? round_up(divide_up(rest, divide_up(rest, BLOCK_KEYS)), 4) : rest;
    count = find_seen(task, find_rows(task, task->bands), (Stretch){first, count}).count;
    if (first < seam)
        return (Block){{first, count}, {first, count}, &routine->right, &routine->values};
    return (Block){
        {first, count}, {first - seam, count}, &routine->later_keys, &routine->later_values};
}

static Block first_block(const Task *task)
{
    return find_block(task,
                      part_start(task->plan->heads.length, task->part, task->plan->part_count));
}

static Block next_block(const Task *task, Block block)
{
    return find_block(task, block.all.first + block.all.count);
}

/* A band reads each key straight through, but each value in strips, which would meet in few of the
 * cache's sets. */
static Lines read_block(const Task *task, const RoutineOperand *operand, Stretch keys,
                        bool are_values)
{
    const Plan *plan = task->plan;
    Lines lines = head_find_keys(&task->head, operand, keys.first);
    if (lines.at && (!plan->wide_rows || (lines.dtype == DTYPE_FLOAT && !are_values)))
        return lines;
    return head_read_keys(&task->head, operand, keys,
                          task->desk + (are_values ? plan->values : plan->keys),
                          are_values ? plan->heads.value_pitch : plan->heads.key_pitch);
}

/* What comes after a block is the task's next, or else its results and the next task. */
static void look_ahead(const Task *task, const Task *next, Block block, Fetches *fetches)
{
    const Routine *routine = task->head.routine;
    Block coming = next_block(task, block);
    bool is_last = !coming.all.count;
    const Head *head = is_last ? &next->head : &task->head;
    if (is_last && next->bands.count)
        coming = first_block(next);
    if (coming.all.count) {
        head_expect_keys(head, coming.values, coming.own, fetches);
        head_expect_keys(head, coming.keys, coming.own, fetches);
        if (is_last)
            head_expect_rows(head, &routine->left, find_rows(next, next->bands), fetches);
    }
    if (is_last)
        head_expect_rows(&task->head, &routine->result, find_rows(task, task->bands), fetches);
}

static void attend_block(const Task *task, const Task *next, Band *bands, const Band *end,
                         Block block)
{
    const Head *head = &task->head;
    Reading reading;
    reading.fetches.count = 0;
    reading.fetches.pace = head->all->pace;
    if (task->plan->wide_rows)
        look_ahead(task, next, block, &reading.fetches);
    reading.values = read_block(task, block.values, block.own, true);
    reading.keys = read_block(task, block.keys, block.own, false);
    for (Band *band = bands; band < end; band++) {
        Stretch seen = find_seen(task, band->rows, block.all);
        if (seen.count)
            attend(task, band, seen, &reading);
    }
}

static bool has_tame_values(Task task)
{
    task.skips_future = false;
    for (Block block = first_block(&task); block.all.count; block = next_block(&task, block)) {
        Lines values = head_find_keys(&task.head, block.values, block.own.first);
        if (!values.at || values.dtype != DTYPE_FLOAT)
            values = head_read_keys(&task.head, block.values, block.own,
                                    task.desk + task.plan->values, task.plan->heads.value_pitch);
        if (!lines_are_tame(&task.head, values, block.own.count, task.plan->heads.width))
            return false;
    }
    return true;
}

static float *part_row(const Task *task, int64_t row, int64_t part)
{
    const Head *head = &task->head;
    int64_t index = head->batch * head->routine->right.sizes[HEAD] + head->number;
    return task->parts + ((index * head->all->rows + row) * task->plan->part_count + part) *
                             part_pitch(head->all);
}

static void leave_part(const Task *task, const Band *band)
{
    int64_t pitch = task->plan->heads.value_pitch;
    int64_t columns = round_up(task->plan->heads.width, task->head.micro->lanes);
    for (int64_t i = 0; i < band->rows.count; i++) {
        float *left = part_row(task, band->rows.first + i, task->part);
        memcpy(left, band->sums + i * pitch, sizeof(float) * columns);
        left[pitch] = band->softmaxes.peaks[i];
        left[pitch + 1] = band->softmaxes.totals[i];
    }
}

/* One more softmax, whose scores are the peaks of the parts. */
static void join_parts(const Task *task, int64_t row)
{
    const Plan *plan = task->plan;
    const Heads *heads = &plan->heads;
    const AttentionLoops *loops = task->head.micro->attention;
    float *weights = task->desk + plan->scores, *sums = task->desk + plan->values;
    Softmaxes softmax = {0};
    for (int i = 0; i < task->head.micro->lanes; i++)
        softmax.peaks[i] = -INFINITY;
    for (int64_t i = 0; i < plan->part_count; i++)
        weights[i] = part_row(task, row, i)[heads->value_pitch];
    loops->weigh(&(Scores){weights, plan->part_count, 1, 1}, &softmax, 0);
    softmax.totals[0] = 0;
    for (int64_t i = 0; i < plan->part_count; i++)
        softmax.totals[0] += weights[i] * part_row(task, row, i)[heads->value_pitch + 1];
    finish_rows(task, (Stretch){row, 1}, &softmax,
                (BlockProduct){1, plan->part_count, heads->width, sums, 0, weights, 0, 1,
                               (Lines){part_row(task, row, 0), part_pitch(heads), DTYPE_FLOAT}});
}

static void do_task(const Task *task, const Task *next)
{
    const Plan *plan = task->plan;
    Band bands[BANDS_AT_ONCE], *end = bands;
    for (int64_t i = 0; i < task->bands.count; i++)
        begin_band(task, end++, task->bands.first + i,
                   task->desk + plan->bands + i * plan->band_size);
    for (Block block = first_block(task); block.all.count; block = next_block(task, block))
        attend_block(task, next, bands, end, block);
    for (const Band *band = bands; plan->part_count > 1 && band < end; band++)
        leave_part(task, band);
}

/* Where a thread's share starts, in bands. Those of a causal head get dearer as they go. */
static int64_t share_start(const PreparedRoutine *prepared, int64_t rank)
{
    const Plan *plan = prepared->plan;
    int64_t threads = threads_present(), whole = plan->heads.count * plan->part_count * rank;
    double rest = (double)(whole % threads) / (double)threads;
    return whole / threads * plan->band_count +
           lround((prepared->routine.is_causal ? sqrt(rest) : rest) * (double)plan->band_count);
}

/* The first that the bands from `start` up to `end` make, counted through all heads and parts. */
static Task find_task(const PreparedRoutine *prepared, const Operands *at, int64_t start,
                      int64_t end)
{
    const Plan *plan = prepared->plan;
    int64_t part = start / plan->band_count, first = start % plan->band_count;
    int64_t rest = MIN(plan->band_count - first, end - start);
    return (Task){plan,
                  heads_at(&plan->heads, prepared, at, part / plan->part_count),
                  session_scratch(prepared, plan->desks_offset) + threads_rank() * plan->desk_size,
                  session_scratch(prepared, plan->parts_offset),
                  part % plan->part_count,
                  {first, rest ? divide_up(rest, divide_up(rest, BANDS_AT_ONCE)) : 0}};
}

static void attend_share(const PreparedRoutine *prepared, const Operands *at)
{
    int64_t start = share_start(prepared, threads_rank());
    int64_t end = share_start(prepared, threads_rank() + 1);
    Task task = find_task(prepared, at, start, end);
    for (bool is_new_head = true; task.bands.count;) {
        if (is_new_head)
            task.skips_future = prepared->routine.is_causal && has_tame_values(task);
        start += task.bands.count;
        Task next = find_task(prepared, at, start, end);
        is_new_head = next.bands.first == 0;
        next.skips_future = task.skips_future;
        do_task(&task, &next);
        task = next;
    }
}

static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    const Heads *heads = &plan->heads;
    int64_t elements = heads->count * heads->length * heads->depth;
    session_share(attend_share, prepared, at,
                  elements >= PARALLEL_ELEMENTS || elements * heads->rows >= PARALLEL_TERMS);
    for (int64_t head = 0; plan->part_count > 1 && head < heads->count; head++) {
        int64_t start = head * plan->part_count * plan->band_count;
        Task task = find_task(prepared, at, start, start);
        for (int64_t row = 0; row < heads->rows; row++)
            join_parts(&task, row);
    }
    return true;
}

const Algorithm banded_attention = {prepare, run};
