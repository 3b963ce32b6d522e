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
    Span rows;
    int64_t width; /* of its scores */
    bool is_few;
    float *queries; /* turned, unless they are few */
    float *sums;    /* of the values, times their weights */
    bool has_begun;
    Softmaxes softmaxes;
} Band;

typedef struct {
    const Plan *plan;
    Head head;
    float *desk, *parts;
    int64_t part;
} Task;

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

static void begin_band(const Task *task, Band *band, int64_t index, float *room)
{
    const Plan *plan = task->plan;
    const Head *head = &task->head;
    int64_t lanes = head->micro->lanes, vectors = divide_up(plan->wide_rows, lanes);
    band->is_few = index >= plan->wide_count;
    band->queries = room;
    band->sums = room + plan->sums;
    band->has_begun = false;
    if (band->is_few) {
        int64_t first = plan->wide_rows + (index - plan->wide_count) * FEW_QUERIES;
        band->rows = (Span){first, MIN(plan->heads.rows - first, FEW_QUERIES)};
        band->width = band->rows.count + (band->rows.count == 3);
        head_read_rows(head, &head->routine->left, band->rows, room, plan->heads.key_pitch);
    } else {
        int64_t first = part_start(vectors, index, plan->wide_count) * lanes;
        band->width = part_start(vectors, index + 1, plan->wide_count) * lanes - first;
        band->rows = (Span){first, MIN(band->width, plan->wide_rows - first)};
        head_turn_rows(head, &head->routine->left, band->rows, (Span){0, plan->heads.depth}, room,
                       band->width, task->desk + plan->spare);
    }
    for (int i = 0; i < BAND_LIMIT; i++) {
        band->softmaxes.peaks[i] = -INFINITY;
        band->softmaxes.totals[i] = 0;
    }
}

static void attend(const Task *task, Band *band, Span block, Lines keys, Lines values)
{
    const Plan *plan = task->plan;
    const Heads *heads = &plan->heads;
    const AttentionLoops *loops = task->head.micro->attention;
    int32_t last_keys[BAND_LIMIT];
    ScoreBlock scored = {
        {task->desk + plan->scores}, task->desk + plan->mask, task->desk + plan->spare, last_keys};
    const Scores *scores = &scored.scores;
    head_prepare_scores(&task->head, &scored, band->rows, band->width, block);
    if (band->is_few)
        loops->dot(scores, (Lines){band->queries, heads->key_pitch}, band->rows.count, keys,
                   heads->depth, values, band->rows.first ? 0 : heads->width);
    else
        loops->multiply(&(BlockProduct){block.count, heads->depth, band->width, scores->at,
                                        band->width, keys.at, keys.pitch, 1,
                                        (Lines){band->queries, band->width, DTYPE_FLOAT}});
    loops->weigh(scores, &band->softmaxes, plan->headroom);
    loops->multiply(&(BlockProduct){band->rows.count, block.count, heads->width, band->sums,
                                    heads->value_pitch, scores->at, 1, band->width, values,
                                    band->has_begun ? band->softmaxes.kept : NULL});
    band->has_begun = true;
}

/* A band reads each key straight through, but each value in strips, which would meet in few of the
 * cache's sets. */
static Lines read_block(const Task *task, const RoutineOperand *operand, Span keys, bool are_values)
{
    const Plan *plan = task->plan;
    Lines lines = head_find_keys(&task->head, operand, keys.first);
    if (lines.at && (!plan->wide_rows || (lines.dtype == DTYPE_FLOAT && !are_values)))
        return lines;
    return head_read_keys(&task->head, operand, keys,
                          task->desk + (are_values ? plan->values : plan->keys),
                          are_values ? plan->heads.value_pitch : plan->heads.key_pitch);
}

/* The block lies in one piece of the keys. */
static void attend_block(const Task *task, Band *bands, int64_t band_count, Span block)
{
    const Plan *plan = task->plan;
    const Head *head = &task->head;
    const Routine *routine = head->routine;
    bool is_later = block.first >= routine->right.sizes[LENGTH];
    Span own = {block.first - (is_later ? routine->right.sizes[LENGTH] : 0), block.count};
    Lines values =
        read_block(task, is_later ? &routine->later_values : &routine->values, own, true);
    bool skips_future = routine->is_causal &&
                        head_seen_keys(head, bands->rows, block).count < block.count &&
                        lines_are_tame(head, values, block.count, plan->heads.width);
    if (skips_future &&
        !(own.count = head_seen_keys(head, bands[band_count - 1].rows, block).count))
        return;
    Lines keys = read_block(task, is_later ? &routine->later_keys : &routine->right, own, false);
    for (Band *band = bands; band < bands + band_count; band++) {
        Span seen = skips_future ? head_seen_keys(head, band->rows, block) : block;
        if (seen.count)
            attend(task, band, seen, keys, values);
    }
}

/* Makes means of the sums, and writes them out. */
static void finish_rows(const Task *task, Span rows, float *sums, Softmaxes *softmaxes)
{
    const Head *head = &task->head;
    const Routine *routine = head->routine;
    const float *totals = softmaxes->totals;
    float *numbers = softmaxes->kept;
    for (int64_t i = 0; i < rows.count; i++)
        numbers[i] = totals[i] == 0 && !routine->is_plain ? 0 : 1 / totals[i];
    head->micro->attention->scale_rows(sums, head->all->value_pitch, rows.count, head->all->width,
                                       numbers);
    head_write_rows(head, &routine->result, rows, sums, head->all->value_pitch);
    if (!layout_is_given(&routine->log_sums))
        return;
    float gain = ldexpf(1, task->plan->headroom);
    for (int64_t i = 0; i < rows.count; i++)
        numbers[i] = totals[i] == 0 ? 0 : softmaxes->peaks[i] + logf(totals[i] * gain);
    head_write_rows(head, &routine->log_sums, rows, numbers, 1);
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
    loops->multiply(
        &(BlockProduct){1, plan->part_count, heads->width, sums, 0, weights, 0, 1,
                        (Lines){part_row(task, row, 0), part_pitch(heads), DTYPE_FLOAT}});
    finish_rows(task, (Span){row, 1}, sums, &softmax);
}

static void attend_bands(const Task *task, Span chosen)
{
    const Plan *plan = task->plan;
    Band bands[BANDS_AT_ONCE];
    for (int64_t i = 0; i < chosen.count; i++)
        begin_band(task, &bands[i], chosen.first + i,
                   task->desk + plan->bands + i * plan->band_size);
    int64_t seam = task->head.routine->right.sizes[LENGTH];
    int64_t end = part_start(plan->heads.length, task->part + 1, plan->part_count);
    Span block = {part_start(plan->heads.length, task->part, plan->part_count)};
    for (; block.first < end; block.first += block.count) {
        int64_t rest = (block.first < seam ? MIN(seam, end) : end) - block.first;
        block.count = MIN(round_up(divide_up(rest, divide_up(rest, BLOCK_KEYS)), 4), rest);
        attend_block(task, bands, chosen.count, block);
    }
    for (Band *band = bands; band < bands + chosen.count; band++) {
        if (plan->part_count > 1)
            leave_part(task, band);
        else
            finish_rows(task, band->rows, band->sums, &band->softmaxes);
    }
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

static Task find_task(const PreparedRoutine *prepared, const Operands *at, int64_t head,
                      int64_t part)
{
    const Plan *plan = prepared->plan;
    return (Task){plan, heads_at(&plan->heads, prepared, at, head),
                  session_scratch(prepared, plan->desks_offset) + threads_rank() * plan->desk_size,
                  session_scratch(prepared, plan->parts_offset), part};
}

static void attend_share(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    int64_t next = share_start(prepared, threads_rank());
    for (int64_t end = share_start(prepared, threads_rank() + 1), count; next < end;
         next += count) {
        int64_t part = next / plan->band_count, first = next % plan->band_count;
        int64_t rest = MIN(plan->band_count - first, end - next);
        Task task = find_task(prepared, at, part / plan->part_count, part % plan->part_count);
        count = divide_up(rest, divide_up(rest, BANDS_AT_ONCE));
        attend_bands(&task, (Span){first, count});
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
        Task task = find_task(prepared, at, head, 0);
        for (int64_t row = 0; row < heads->rows; row++)
            join_parts(&task, row);
    }
    return true;
}

const Algorithm banded_attention = {prepare, run};
