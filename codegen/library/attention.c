/* Attention. A thread packs the keys and values of one head, and takes a band of its queries
 * through both products and the softmax between them, so the scores never leave its cache. */
#include <math.h>

#include "codegen/library/micro/attention.h"
#include "codegen/library/panels.h"

enum { BATCH, HEAD, LENGTH, FEATURE };
enum { BAND_LIMIT = 24 };

typedef struct {
    Panels keys, values;
    int64_t band_count; /* of each head */
    int64_t pitch;      /* of the scores */
    int64_t thread_size;
    size_t threads_offset;
} Plan;

/* A thread's part of the scratch. */
typedef struct {
    float *keys, *values, *scores, *bias;
    int64_t head;      /* whose keys and values are packed, counted through the batch */
    bool skips_future; /* which counts 0 times, and so for nothing only if its values are finite */
} Desk;

static bool prepare(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    int64_t length = routine->right.sizes[LENGTH];
    Plan *plan = NEW_PLAN(prepared, Plan);
    *plan = (Plan){panels_plan(prepared, routine->left.sizes[FEATURE], length),
                   panels_plan(prepared, length, routine->values.sizes[FEATURE]),
                   divide_up(routine->left.sizes[LENGTH], BAND_LIMIT)};
    plan->pitch = plan->keys.vectors * plan->keys.lanes;
    plan->thread_size =
        panels_size(&plan->keys) + panels_size(&plan->values) + (BAND_LIMIT + 1) * plan->pitch;
    plan->threads_offset = session_reserve(prepared, sizeof(float) * plan->thread_size *
                                                         prepared->session->thread_count);
    prepared->left = stage_lines(prepared, &routine->left);
    prepared->right = stage_floats(prepared, &routine->right);
    prepared->values = stage_floats(prepared, &routine->values);
    prepared->bias = stage_floats(prepared, &routine->bias);
    prepared->result = stage_lines(prepared, &routine->result);
    return true;
}

static void pack_head(const PreparedRoutine *prepared, const Operands *at, Desk *desk, int64_t head)
{
    const Plan *plan = prepared->plan;
    const RoutineOperand *keys = &prepared->right.used, *values = &prepared->values.used;
    for (int64_t i = 0; i < plan->keys.count; i++)
        panel_pack(&plan->keys, panels_at(&plan->keys, i), desk->keys,
                   at->right + layout_offset(keys, 2, head), keys->strides[FEATURE],
                   keys->strides[LENGTH]);
    for (int64_t i = 0; i < plan->values.count; i++)
        panel_pack(&plan->values, panels_at(&plan->values, i), desk->values,
                   at->values + layout_offset(values, 2, head), values->strides[LENGTH],
                   values->strides[FEATURE]);
    desk->head = head;
    desk->skips_future =
        prepared->routine.is_causal && isfinite(prepared->session->micro->product->sum_squares(
                                           desk->values, panels_size(&plan->values)));
}

/* A row as dense Floats. A mask is added too, as PyTorch does, so it does not hide a NaN. */
static const float *read_bias(const RoutineOperand *bias, const void *data, int64_t offset,
                              float *spare)
{
    const uint8_t *flags = data;
    const float *numbers = data;
    int64_t stride = bias->strides[FEATURE];
    if (!data || (bias->dtype == DTYPE_FLOAT && stride == 1))
        return data ? numbers + offset : NULL;
    for (int64_t i = 0; i < bias->sizes[FEATURE]; i++, offset += stride)
        spare[i] = bias->dtype == DTYPE_FLOAT ? numbers[offset] : flags[offset] ? 0 : -INFINITY;
    return spare;
}

/* Of the first `depth` terms, in the panels that hold the first `columns`. */
static void multiply(const Micro *micro, Strip rows, const Panels *panels, const float *packed,
                     int64_t depth, int64_t columns)
{
    rows.runs = &(TermRun){0, depth};
    rows.run_count = 1;
    for (int64_t i = 0; i < panels->count && panels_at(panels, i).first < columns; i++) {
        Strip strip = panel_strip(rows, panels_at(panels, i), packed, 0);
        micro->product->multiply(&strip);
    }
}

static void attend(const PreparedRoutine *prepared, const Operands *at, const Desk *desk,
                   int64_t head, int64_t band)
{
    const Plan *plan = prepared->plan;
    const Routine *routine = &prepared->routine;
    const Micro *micro = prepared->session->micro;
    const RoutineOperand *queries = &prepared->left.used, *results = &prepared->result.used;
    int64_t begin = band * BAND_LIMIT, count = MIN(queries->sizes[LENGTH] - begin, BAND_LIMIT);
    int64_t length =
        desk->skips_future ? MIN(plan->keys.columns, begin + count) : plan->keys.columns;
    int64_t row = head * queries->sizes[LENGTH] + begin, pitch = results->strides[LENGTH];
    float *result = at->result + layout_offset(results, 3, row);
    int64_t bias_offset = at->bias ? layout_offset(&prepared->bias.used, 3, row) : 0;

    multiply(micro,
             (Strip){count, 0, desk->scores, plan->pitch, at->left + layout_offset(queries, 3, row),
                     queries->strides[LENGTH]},
             &plan->keys, desk->keys, plan->keys.depth, length);
    for (int64_t i = 0; i < count; i++, bias_offset += prepared->bias.used.strides[LENGTH]) {
        float *scores = desk->scores + i * plan->pitch;
        int64_t seen = routine->is_causal ? MIN(begin + i + 1, length) : length;
        const float *bias = read_bias(&prepared->bias.used, at->bias, bias_offset, desk->bias);
        for (int64_t j = 0; routine->is_plain && routine->bias.dtype == DTYPE_BOOL && j < seen; j++)
            scores[j] = desk->bias[j] < 0 ? 0 : scores[j];
        float sum = micro->attention->exponentiate(scores, seen, (float)routine->scale, bias);
        /* Dividing afterwards would let large values overflow on their way to a mean. */
        micro->attention->scale(scores, seen, sum == 0 && !routine->is_plain ? 0 : 1 / sum);
        if (seen < length)
            memset(scores + seen, 0, sizeof(float) * (length - seen));
    }
    multiply(micro, (Strip){count, 0, result, pitch, desk->scores, plan->pitch}, &plan->values,
             desk->values, length, plan->values.columns);
}

static void attend_share(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    const int64_t *sizes = prepared->routine.left.sizes;
    int64_t run = sizes[HEAD] / prepared->routine.right.sizes[HEAD];
    Desk desk = {session_scratch(prepared, plan->threads_offset) +
                     threads_rank() * plan->thread_size,
                 .head = -1};
    desk.values = desk.keys + panels_size(&plan->keys);
    desk.scores = desk.values + panels_size(&plan->values);
    desk.bias = desk.scores + BAND_LIMIT * plan->pitch;
    ThreadShare tasks = threads_part(sizes[BATCH] * sizes[HEAD] * plan->band_count);
    for (int64_t task = tasks.begin; task < tasks.end; task++) {
        int64_t head = task / plan->band_count;
        if (desk.head != head / run)
            pack_head(prepared, at, &desk, head / run);
        attend(prepared, at, &desk, head, task % plan->band_count);
    }
}

static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    const Routine *routine = &prepared->routine;
    session_share(attend_share, prepared, at,
                  operand_count(&routine->left) * routine->right.sizes[LENGTH] >= PARALLEL_TERMS);
    return true;
}

const Algorithm banded_attention = {prepare, run};
