/* The gradients of attention. The weights are made again from the logarithms of their sums, for a
 * band of queries and a block of keys at a time, so the memory is linear in the length.
 *
 * A thread takes whole heads if there are enough. If not, some rows or some keys are a task each,
 * and both kinds make the weights. Every sum has its terms in one order either way. */
#include <math.h>
#include <string.h>

#include "codegen/library/heads.h"

enum { BAND_ROWS = BAND_LIMIT, BLOCK_KEYS = 64 };
enum { EXPECTED_KEYS = 256 }; /* more would not stay in the cache, and are worth the wait */

typedef struct {
    Heads heads;
    int64_t band_count, block_count; /* of each head */
    size_t desks_offset;
    /* In a thread's desk. */
    int64_t keys, values, of_keys, of_values;
    int64_t queries, turned_queries, of_queries, of_results, turned_of_results, results;
    int64_t scores, of_scores, mask, spare;
    int64_t desk_size;
} Plan;

/* It makes the gradients of its bands' queries and of its blocks' keys and values, or only one. */
typedef struct {
    const Plan *plan;
    Head head;
    float *desk;
    Stretch bands, blocks;
    bool makes_queries, makes_keys;
    bool may_skip_future;
    float ones[BLOCK_KEYS];
    Fetches fetches;
} Task;

typedef struct {
    Stretch rows;
    int64_t width;
    bool skips_future;
    float log_sums[BAND_ROWS], means[BAND_ROWS];
} Band;

static bool prepare(PreparedRoutine *prepared)
{
    Plan *plan = NEW_PLAN(prepared, Plan);
    *plan = (Plan){heads_plan(&prepared->routine)};
    const Heads *heads = &plan->heads;
    plan->band_count = divide_up(heads->rows, BAND_ROWS);
    plan->block_count = divide_up(heads->length, BLOCK_KEYS);
    int64_t *size = &plan->desk_size, pairs = (int64_t)BLOCK_KEYS * BAND_ROWS;
    plan->keys = desk_reserve(size, heads->length * heads->key_pitch);
    plan->values = desk_reserve(size, heads->length * heads->value_pitch);
    plan->of_keys = desk_reserve(size, heads->length * heads->key_pitch);
    plan->of_values = desk_reserve(size, heads->length * heads->value_pitch);
    plan->queries = desk_reserve(size, BAND_ROWS * heads->key_pitch);
    plan->turned_queries = desk_reserve(size, BAND_ROWS * heads->depth);
    plan->of_queries = desk_reserve(size, BAND_ROWS * heads->key_pitch);
    plan->of_results = desk_reserve(size, BAND_ROWS * heads->value_pitch);
    plan->turned_of_results = desk_reserve(size, BAND_ROWS * heads->width);
    plan->results = desk_reserve(size, BAND_ROWS * heads->value_pitch);
    plan->scores = desk_reserve(size, pairs);
    plan->of_scores = desk_reserve(size, pairs);
    plan->mask = desk_reserve(size, pairs);
    plan->spare = desk_reserve(size, MAX(pairs, BAND_ROWS * MAX(heads->depth, heads->width)));
    plan->desks_offset =
        session_reserve(prepared, sizeof(float) * *size * prepared->session->thread_count);
    return true;
}

/* Of `total` things, those in some of `count` nearly equal parts, which start at whole grains. */
static Stretch find_stretch(int64_t total, int64_t grain, Stretch parts, int64_t count)
{
    int64_t grains = divide_up(total, grain),
            first = part_start(grains, parts.first, count) * grain;
    return (Stretch){
        first, MIN(part_start(grains, parts.first + parts.count, count) * grain, total) - first};
}

static Stretch find_keys(const Plan *plan, Stretch blocks)
{
    return find_stretch(plan->heads.length, 4, blocks, plan->block_count);
}

static Stretch find_rows(const Task *task, int64_t band)
{
    const Plan *plan = task->plan;
    return find_stretch(plan->heads.rows, task->head.micro->lanes, (Stretch){band, 1},
                        plan->band_count);
}

static Lines desk_lines(const Task *task, int64_t room, int64_t row, int64_t pitch)
{
    return (Lines){task->desk + room + row * pitch, pitch, DTYPE_FLOAT};
}

static void begin_band(const Task *task, Band *band, int64_t index)
{
    const Plan *plan = task->plan;
    const Head *head = &task->head;
    const Heads *heads = &plan->heads;
    const Routine *routine = head->routine;
    float *desk = task->desk;
    Stretch rows = find_rows(task, index);
    *band = (Band){rows, round_up(rows.count, head->micro->lanes)};
    head_read_rows(head, &routine->left, rows, desk + plan->queries, heads->key_pitch);
    head_turn_rows(head, &routine->left, rows, (Stretch){0, heads->depth},
                   desk + plan->turned_queries, band->width, desk + plan->spare);
    head_read_rows(head, &routine->of_result, rows, desk + plan->of_results, heads->value_pitch);
    head_turn_rows(head, &routine->of_result, rows, (Stretch){0, heads->width},
                   desk + plan->turned_of_results, band->width, desk + plan->spare);
    head_read_rows(head, &routine->attended, rows, desk + plan->results, heads->value_pitch);
    head_read_rows(head, &routine->log_sums, rows, band->log_sums, 1);
    head->micro->attention->dot_rows(band->means, desk + plan->of_results, desk + plan->results,
                                     heads->value_pitch, rows.count, heads->width);
    memset(desk + plan->of_queries, 0, sizeof(float) * rows.count * heads->key_pitch);

    band->skips_future =
        task->may_skip_future &&
        lines_are_tame(head, desk_lines(task, plan->queries, 0, heads->key_pitch), rows.count,
                       heads->depth) &&
        lines_are_tame(head, desk_lines(task, plan->of_results, 0, heads->value_pitch), rows.count,
                       heads->width);
    for (int64_t i = 0; band->skips_future && i < rows.count; i++)
        band->skips_future = isfinite(band->log_sums[i]) && isfinite(band->means[i]);
}

static void multiply(Task *task, BlockProduct product)
{
    product.fetches = &task->fetches;
    task->head.micro->attention->multiply(&product);
}

static void differentiate(Task *task, const Band *band, Stretch block)
{
    const Plan *plan = task->plan;
    const Heads *heads = &plan->heads;
    int64_t width = band->width, key_pitch = heads->key_pitch, value_pitch = heads->value_pitch;
    int64_t key = block.first * key_pitch, value = block.first * value_pitch;
    float *desk = task->desk, *weights = desk + plan->scores, *of_scores = desk + plan->of_scores;
    int32_t last_keys[BAND_ROWS];
    ScoreBlock scored = {{weights}, desk + plan->mask, desk + plan->spare, last_keys};
    head_prepare_scores(&task->head, &scored, band->rows, width, block);
    multiply(task, (BlockProduct){block.count, heads->depth, width, weights, width,
                                  desk + plan->keys + key, key_pitch, 1,
                                  desk_lines(task, plan->turned_queries, 0, width)});
    multiply(task, (BlockProduct){block.count, heads->width, width, of_scores, width,
                                  desk + plan->values + value, value_pitch, 1,
                                  desk_lines(task, plan->turned_of_results, 0, width)});
    task->head.micro->attention->differentiate(&scored.scores, of_scores, band->log_sums,
                                               band->means);
    if (task->makes_keys) {
        multiply(task,
                 (BlockProduct){block.count, band->rows.count, heads->width,
                                desk + plan->of_values + value, value_pitch, weights, width, 1,
                                desk_lines(task, plan->of_results, 0, value_pitch), task->ones});
        multiply(task, (BlockProduct){block.count, band->rows.count, heads->depth,
                                      desk + plan->of_keys + key, key_pitch, of_scores, width, 1,
                                      desk_lines(task, plan->queries, 0, key_pitch), task->ones});
    }
    if (task->makes_queries)
        multiply(task,
                 (BlockProduct){band->rows.count, block.count, heads->depth,
                                desk + plan->of_queries, key_pitch, of_scores, 1, width,
                                desk_lines(task, plan->keys, block.first, key_pitch), task->ones});
}

/* During a band: its result and the next band's operands. During the last, that band is the first
 * of the `next` head, if there is one, and the keys and values that end and begin are due too. */
static void look_ahead(Task *task, int64_t band, const Head *next)
{
    const Routine *routine = task->head.routine;
    Fetches *fetches = &task->fetches;
    bool is_last = band + 1 == task->bands.first + task->bands.count;
    Stretch keys = find_keys(task->plan, task->blocks);
    const Head *head = is_last ? next : &task->head;
    fetches->count = 0;
    fetches->pace = task->plan->heads.pace;
    if (head) {
        Stretch rows = find_rows(task, is_last ? task->bands.first : band + 1);
        head_expect_rows(head, &routine->left, rows, fetches);
        head_expect_rows(head, &routine->of_result, rows, fetches);
        head_expect_rows(head, &routine->attended, rows, fetches);
    }
    if (is_last && keys.count <= EXPECTED_KEYS) {
        if (head) {
            head_expect_keys(head, &routine->right, keys, fetches);
            head_expect_keys(head, &routine->values, keys, fetches);
        }
        head_expect_keys(&task->head, &routine->of_keys, keys, fetches);
        head_expect_keys(&task->head, &routine->of_values, keys, fetches);
    }
    head_expect_rows(&task->head, &routine->result, find_rows(task, band), fetches);
}

static void do_task(Task *task, const Head *next)
{
    const Plan *plan = task->plan;
    const Head *head = &task->head;
    const Heads *heads = &plan->heads;
    const Routine *routine = head->routine;
    Stretch own = find_keys(plan, task->blocks);
    float *key = task->desk + own.first * heads->key_pitch;
    float *value = task->desk + own.first * heads->value_pitch;
    Lines keys = head_read_keys(head, &routine->right, own, key + plan->keys, heads->key_pitch);
    Lines values =
        head_read_keys(head, &routine->values, own, value + plan->values, heads->value_pitch);
    task->may_skip_future = routine->is_causal &&
                            lines_are_tame(head, keys, own.count, heads->depth) &&
                            lines_are_tame(head, values, own.count, heads->width);
    for (int i = 0; i < BLOCK_KEYS; i++)
        task->ones[i] = 1;
    if (task->makes_keys) {
        memset(key + plan->of_keys, 0, sizeof(float) * own.count * heads->key_pitch);
        memset(value + plan->of_values, 0, sizeof(float) * own.count * heads->value_pitch);
    }
    for (int64_t i = 0; i < task->bands.count; i++) {
        Band band;
        begin_band(task, &band, task->bands.first + i);
        look_ahead(task, task->bands.first + i, next);
        for (int64_t j = 0; j < task->blocks.count; j++) {
            Stretch block = find_keys(plan, (Stretch){task->blocks.first + j, 1});
            if (band.skips_future)
                block = head_seen_keys(head, band.rows, block);
            if (block.count)
                differentiate(task, &band, block);
        }
        if (task->makes_queries)
            head_write_rows(head, &routine->result, band.rows, task->desk + plan->of_queries,
                            heads->key_pitch);
    }
    if (task->makes_keys) {
        head_write_keys(head, &routine->of_keys, own, key + plan->of_keys, heads->key_pitch);
        head_write_keys(head, &routine->of_values, own, value + plan->of_values,
                        heads->value_pitch);
    }
}

/* The threads that share a head each take some rows, and then as many keys from the same end. So
 * the sum of their work is even for a causal head too. */
static void differentiate_share(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    int64_t rank = threads_rank(), threads = threads_present();
    int64_t rest = plan->heads.count % threads, sharers = rest ? threads / rest : 0;
    int64_t whole = plan->heads.count - (sharers > 1 ? rest : 0);
    Task task = {plan,
                 .desk = session_scratch(prepared, plan->desks_offset) + rank * plan->desk_size,
                 .bands = {0, plan->band_count},
                 .blocks = {0, plan->block_count},
                 .makes_queries = true,
                 .makes_keys = true};
    ThreadShare share = threads_part(whole);
    for (int64_t i = share.begin; i < share.end; i++) {
        task.head = heads_at(&plan->heads, prepared, at, i);
        Head next = heads_at(&plan->heads, prepared, at, i + 1);
        do_task(&task, i + 1 < share.end ? &next : NULL);
    }
    if (sharers <= 1 || rank >= rest * sharers)
        return;
    task.head = heads_at(&plan->heads, prepared, at, whole + rank / sharers);
    Task rows = task, keys = task;
    rows.bands = find_stretch(plan->band_count, 1, (Stretch){rank % sharers, 1}, sharers);
    keys.blocks = find_stretch(plan->block_count, 1, (Stretch){rank % sharers, 1}, sharers);
    rows.makes_keys = keys.makes_queries = false;
    if (rows.bands.count)
        do_task(&rows, NULL);
    if (keys.blocks.count)
        do_task(&keys, NULL);
}

static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    const Heads *heads = &((const Plan *)prepared->plan)->heads;
    session_share(differentiate_share, prepared, at,
                  heads->count * heads->rows * heads->length * heads->depth >= PARALLEL_TERMS / 2);
    return true;
}

const Algorithm attention_gradient = {prepare, run};
