/* Whether a reduction has enough results to keep a GPU busy, or is better done in two steps. */
#include "analysis/inductor/lower/internal.h"

/* An H100, and the blocks that Triton launches on it. */
enum {
    PROCESSORS = 132,
    DEVICE_THREADS = PROCESSORS * 2048,
    BLOCK_THREADS = 256,
    FEWEST_PER_THREAD = 32,
    MOST_PER_THREAD = 512,
    LONGEST_WHOLE_ROW = 8192,
    COLUMNS_PER_BLOCK = 128,
    ROWS_PER_STEP = 4,
    ASSUMED_CPU_CORES = 2, /* they only decide how early a layout is settled */
};

static int64_t divide_up(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

/* The divisor of `length` that is nearest to `ideal`, if one is within `reach`; else 0. */
static int64_t nearby_divisor(int64_t length, int64_t ideal, int reach)
{
    for (int distance = 0; distance < reach; distance++) {
        if (ideal > distance && length % (ideal - distance) == 0)
            return ideal - distance;
        if (length % (ideal + distance) == 0)
            return ideal + distance;
    }
    return 0;
}

static int64_t count_parts(int64_t length, int64_t results, bool along_rows)
{
    if (along_rows && (results >= (int64_t)2 * PROCESSORS || length <= LONGEST_WHOLE_ROW))
        return 1;
    int64_t threads = along_rows ? BLOCK_THREADS : ROWS_PER_STEP, per_thread = FEWEST_PER_THREAD;
    double share = (double)length * (double)results / DEVICE_THREADS;
    if (share >= MOST_PER_THREAD) {
        int64_t even = nearby_divisor(length, MOST_PER_THREAD, 50);
        per_thread = even ? even : MOST_PER_THREAD;
    } else if (share > FEWEST_PER_THREAD || (share == FEWEST_PER_THREAD && !along_rows)) {
        int64_t blocks = along_rows ? divide_up(DEVICE_THREADS / (2 * BLOCK_THREADS), results)
                                    : divide_up(DEVICE_THREADS / BLOCK_THREADS,
                                                divide_up(results, COLUMNS_PER_BLOCK));
        int64_t ideal = divide_up(length, threads * blocks);
        int64_t even = nearby_divisor(length, ideal, along_rows ? 30 : 20);
        per_thread = even ? MAX(even, FEWEST_PER_THREAD) : ideal;
    }
    return divide_up(length, per_thread * threads);
}

/* The nearest reductions that lazy loops descend from, if they all have the same ranges. */
static const LazyLoops *earlier_reduction(Lowerer *l, const Lazy *input)
{
    LazyLoops *loops = lazy_is_view(input) ? NULL : input->backing->loops;
    if (!loops || lazy_is_stored(input))
        return loops && loops->reduction_ranges.count ? loops : NULL;
    VEC(LazyLoops *) pending = {0};
    vec_push(&pending, loops);
    const LazyLoops *found = NULL;
    bool agree = true;
    l->visit++;
    for (int next = 0; !found && next < pending.count;) {
        for (int level_end = pending.count; next < level_end; next++) {
            const CalcCost *cost = loops_cost(l, pending.items[next]);
            for (int i = 0; i < cost->reads; i++) {
                BufferState *read = &l->states.items[cost->buffers[i]];
                if (!read->loops || read->visit == l->visit)
                    continue;
                read->visit = l->visit;
                if (!read->loops->reduction_ranges.count)
                    vec_push(&pending, read->loops);
                else if (!found)
                    found = read->loops;
                else
                    agree &= size_list_same(found->sizes, read->loops->sizes) &&
                             size_list_same(found->reduction_ranges, read->loops->reduction_ranges);
            }
        }
    }
    vec_free(&pending);
    return agree ? found : NULL;
}

typedef enum { SPANS_NO_REDUCTION, SPANS_SOME, SPANS_ALL } ReadSpan;

static ReadSpan read_span(const Calc *step, const LazyLoops *loops, SizeList ranges)
{
    bool uses_all = step->kind == CALC_LOAD, reduces = false;
    for (int d = 0; step->kind == CALC_LOAD && d < ranges.count; d++) {
        bool is_used = index_uses(step->index, d);
        uses_all &= is_used || size_is_one(ranges.items[d]);
        reduces |= is_used && d >= loops->ranges.count;
    }
    return uses_all ? SPANS_ALL : reduces ? SPANS_SOME : SPANS_NO_REDUCTION;
}

/* 1 if the reduction steps through neighbouring elements, -1 if it strides, 0 if it stays. */
static int vote_of(const Lowerer *l, Size index, const LazyLoops *loops, SizeList ranges)
{
    int64_t strides[2 * RANK_LIMIT];
    index = index_simplify(index, ranges);
    index_stride_hints(index, ranges.count, strides);
    bool moves = !l->config.split_ignores_broadcasts;
    for (int d = loops->ranges.count; d < ranges.count; d++) {
        if (strides[d] && strides[d] <= 1)
            return 1;
        Size second[2 * RANK_LIMIT] = {0};
        second[d] = size_of(2);
        moves |= strides[d] || !size_same(index_substitute(index, (SizeList){second, ranges.count}),
                                          index_offset(index));
    }
    return -moves;
}

typedef struct {
    const char *name;
    int buffer;
} NamedBuffer;

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const NamedBuffer *)a)->name, ((const NamedBuffer *)b)->name);
}

/* One may follow another's strides, so the order shows. Inductor goes by name: buf10, then buf9. */
static void decide_read_layouts(Lowerer *l, const CalcList *steps, const LazyLoops *loops,
                                SizeList ranges)
{
    VEC(NamedBuffer) read = {0};
    FOR_EACH (step, steps) {
        if (read_span(*step, loops, ranges))
            vec_push(&read,
                     (NamedBuffer){lowerer_buffer(l, (*step)->buffer)->name, (*step)->buffer});
    }
    vec_sort(&read, compare_names);
    FOR_EACH (item, &read)
        buffer_decide_layout(l, item->buffer);
    vec_free(&read);
}

/* By the vote of its widest reads, whose layouts this settles. */
static ReductionHint direction_of(Lowerer *l, const LazyLoops *loops)
{
    SizeList ranges = size_list_join(l->scope, loops->ranges, loops->reduction_ranges);
    const Calc *body = loops->body;
    /* Of a reduction of several values, the first counts. */
    if (loops->reduction == REDUCE_WELFORD_COMBINE && body->kind == CALC_TUPLE)
        body = body->operands[0];
    CalcList steps = {0};
    calc_list_steps(l, calc_resolve(l, body), &steps);
    decide_read_layouts(l, &steps, loops, ranges);
    steps.count = 0;
    calc_list_steps(l, calc_resolve(l, body), &steps);
    int votes[SPANS_ALL + 1] = {0};
    ReadSpan widest = SPANS_NO_REDUCTION;
    FOR_EACH (step, &steps) {
        ReadSpan span = read_span(*step, loops, ranges);
        widest = MAX(widest, span);
        if (span)
            votes[span] += vote_of(l, (*step)->index, loops, ranges);
    }
    vec_free(&steps);
    return !widest ? HINT_DEFAULT : votes[widest] > 0 ? HINT_INNER : HINT_OUTER;
}

int64_t reduction_plan_split(Lowerer *l, const LazyLoops *loops, const Lazy *input,
                             ReductionHint *hint, const LazyLoops **earlier)
{
    int64_t length = size_hint(size_list_product(loops->reduction_ranges));
    int64_t results = size_hint(size_list_product(loops->ranges));
    bool is_cpu = device_is_cpu(loops->device);
    bool may_split = loops->reduction == REDUCE_SCAN || (!is_cpu && l->config.split_reductions &&
                                                         !reduction_has_index(loops->reduction));
    int64_t enough_results =
        (int64_t)2 * FEWEST_PER_THREAD * (is_cpu ? ASSUMED_CPU_CORES : PROCESSORS);
    *hint = results == 1 ? HINT_INNER
            : length <= FEWEST_PER_THREAD || results >= enough_results || !results
                ? HINT_DEFAULT
                : direction_of(l, loops);
    if (!may_split || *hint == HINT_DEFAULT)
        return 1;
    int64_t parts = count_parts(length, results, *hint == HINT_INNER);
    *earlier = results == 1 && parts > 1 && input ? earlier_reduction(l, input) : NULL;
    if (*earlier && size_hint(size_mul(size_list_product((*earlier)->sizes),
                                       size_list_product((*earlier)->reduction_ranges))) == length)
        return SPLIT_AS_INPUT;
    return parts;
}

int64_t reduction_splits(Lowerer *l, const LazyLoops *loops, ReductionHint *hint)
{
    const LazyLoops *earlier;
    return reduction_plan_split(l, loops, NULL, hint, &earlier);
}
