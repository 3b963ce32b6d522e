#include "analysis/inductor/index/loop_body.h"

#define SCRATCH(scope, type, count) ARENA_NEW(&(scope)->sizes.arena, type, count)

/* Past the variables of any nest. */
enum { SPARE_POSITION = 160 };

static SizeList without_ones(IndexScope *scope, SizeList sizes)
{
    Size *kept = SCRATCH(scope, Size, sizes.count);
    int count = 0;
    for (int i = 0; i < sizes.count; i++) {
        if (!size_same(sizes.items[i], size_of(1)))
            kept[count++] = sizes.items[i];
    }
    return (SizeList){kept, count};
}

LoopBody body_new(IndexScope *scope, SizeList iteration, SizeList reduction,
                  const BodyAccess *accesses, int access_count)
{
    iteration = without_ones(scope, iteration);
    BodyAccess *copies = SCRATCH(scope, BodyAccess, access_count);
    for (int i = 0; i < access_count; i++)
        copies[i] = accesses[i];
    return (LoopBody){size_list_join(scope, iteration, without_ones(scope, reduction)),
                      iteration.count, copies, access_count};
}

LoopBody body_reindex(IndexScope *scope, const LoopBody *body, SizeList iteration,
                      SizeList reduction, SizeList old_variables)
{
    BodyAccess *accesses = SCRATCH(scope, BodyAccess, body->access_count);
    LoopBody result = {size_list_join(scope, iteration, reduction), iteration.count, accesses};
    for (int i = 0; i < body->access_count; i++) {
        BodyAccess access = body->accesses[i];
        access.index = index_simplify(index_substitute(access.index, old_variables), result.sizes);
        if (access.kind != ACCESS_VALUE || access.index.expr)
            accesses[result.access_count++] = access;
    }
    return result;
}

LoopBody body_simplify(IndexScope *scope, const LoopBody *body)
{
    return body_reindex(scope, body, body_iteration_sizes(body), body_reduction_sizes(body),
                        (SizeList){0});
}

typedef struct {
    const int64_t *strides;
    int row_count;
    SizeList sizes;
    const int32_t *repeats; /* of each row; or NULL */
} Ballot;

static uint64_t magnitude(int64_t number)
{
    return number < 0 ? -(uint64_t)number : (uint64_t)number;
}

static bool goes_inside(const Ballot *ballot, int a, int b)
{
    bool a_is_one = size_same(ballot->sizes.items[a], size_of(1));
    bool b_is_one = size_same(ballot->sizes.items[b], size_of(1));
    if (a_is_one || b_is_one)
        return !a_is_one;
    int64_t lead = 0;
    for (int row = 0; row < ballot->row_count; row++) {
        const int64_t *strides = ballot->strides + (ptrdiff_t)row * ballot->sizes.count;
        uint64_t of_a = magnitude(strides[a]), of_b = magnitude(strides[b]);
        int64_t votes = 1 + (ballot->repeats ? ballot->repeats[row] : 0);
        lead += votes * ((!of_b || of_a < of_b) - (!of_a || of_b < of_a));
    }
    return lead ? lead > 0 : b < a;
}

/* Votes can go round in a circle, and then the outcome hangs on which pairs are compared. So this
 * sorts as Python does a short list: it takes the first run, and inserts the rest by bisection. */
static void sort_by_vote(Ballot ballot, int *order)
{
    int count = ballot.sizes.count, run = 2;
    for (int i = 0; i < count; i++)
        order[i] = count - 1 - i;
    if (count < 2)
        return;
    bool descends = goes_inside(&ballot, order[1], order[0]);
    while (run < count && goes_inside(&ballot, order[run], order[run - 1]) == descends)
        run++;
    for (int i = 0; descends && i < run; i++)
        order[i] = count - run + i;
    for (; run < count; run++) {
        int next = order[run], low = 0;
        for (int high = run; low < high;) {
            int middle = (low + high) / 2;
            if (goes_inside(&ballot, next, order[middle]))
                high = middle;
            else
                low = middle + 1;
        }
        memmove(order + low + 1, order + low, sizeof *order * (size_t)(run - low));
        order[low] = next;
    }
}

void pick_loop_order(const int64_t *strides, int row_count, SizeList sizes, int *order)
{
    sort_by_vote((Ballot){strides, row_count, sizes}, order);
}

static Size with_two(IndexScope *scope, Size index, int a, Size for_a, int b, Size for_b)
{
    Size values[SPARE_POSITION];
    int count = MIN(MAX(a, b) + 1, SPARE_POSITION);
    for (int i = 0; i < count; i++)
        values[i] = i == a ? for_a : i == b ? for_b : index_variable(scope, i);
    return index_substitute(index, (SizeList){values, count});
}

/* Whether running on past the end of the inner loop is the same as a step of the outer one. */
static bool runs_on(IndexScope *scope, Size index, int inner, Size inner_size, int outer)
{
    if (!index_uses(index, inner) && !index_uses(index, outer))
        return true;
    if (!size_same(size_mul(index_stride(index, inner), inner_size), index_stride(index, outer)))
        return false;
    Size laps = index_variable(scope, SPARE_POSITION);
    Size steps = index_variable(scope, SPARE_POSITION + 1);
    return size_same(with_two(scope, index, inner, size_mul(laps, inner_size), outer, steps),
                     with_two(scope, index, inner, size_of(0), outer, size_add(laps, steps)));
}

static bool all_run_on(IndexScope *scope, SizeList indices, Size inner, Size inner_size, Size outer)
{
    bool all = true;
    for (int i = 0; all && i < indices.count; i++)
        all = runs_on(scope, indices.items[i], index_as_variable(inner), inner_size,
                      index_as_variable(outer));
    return all;
}

MergedLoops merge_loops(IndexScope *scope, SizeList variables, SizeList sizes, SizeList indices,
                        bool keeps_order, int first)
{
    int count = sizes.count, kept = 0;
    Size *merged = SCRATCH(scope, Size, count), *old = SCRATCH(scope, Size, count);
    bool *is_gone = SCRATCH(scope, bool, count);
    for (int i = 0; i < count; i++) {
        merged[i] = sizes.items[i];
        is_gone[i] = size_same(merged[i], size_of(1));
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (int inner = count - 1; inner >= 0; inner--) {
            for (int outer = keeps_order ? inner - 1 : count - 1; !is_gone[inner] && outer >= 0;
                 outer--) {
                if (outer == inner || is_gone[outer])
                    continue;
                if (all_run_on(scope, indices, variables.items[inner], merged[inner],
                               variables.items[outer])) {
                    merged[inner] = size_mul(merged[inner], merged[outer]);
                    changed = is_gone[outer] = true;
                } else if (keeps_order) {
                    break;
                }
            }
        }
    }
    for (int i = 0; i < count; i++) {
        if (!is_gone[i]) {
            old[i] = index_variable(scope, first + kept);
            merged[kept++] = merged[i];
        }
    }
    return (MergedLoops){{merged, kept}, {old, count}};
}

static SizeList distinct_indices(IndexScope *scope, const LoopBody *body, const LoopBody *peer)
{
    int total = body->access_count + (peer ? peer->access_count : 0), count = 0;
    Size *indices = SCRATCH(scope, Size, total);
    for (int i = 0; i < total; i++) {
        Size index = i < body->access_count ? body->accesses[i].index
                                            : peer->accesses[i - body->access_count].index;
        int at = 0;
        while (at < count && !size_same(indices[at], index))
            at++;
        if (at == count)
            indices[count++] = index;
    }
    return (SizeList){indices, count};
}

/* The order, from the outermost in, in which the body would have its loops `start` to `end`. */
static void vote_on_order(IndexScope *scope, const LoopBody *body, int start, int end, int *order)
{
    int count = end - start, row_count = 0, *inside_out = SCRATCH(scope, int, count);
    int64_t *strides = SCRATCH(scope, int64_t, body->access_count * count);
    int64_t *all = SCRATCH(scope, int64_t, end);
    int32_t *repeats = SCRATCH(scope, int32_t, body->access_count);
    for (int i = 0; count > 1 && i < body->access_count; i++) {
        const BodyAccess *access = &body->accesses[i];
        if (access->kind != ACCESS_LOAD && access->kind != ACCESS_STORE)
            continue;
        index_stride_hints(access->index, end, all);
        repeats[row_count] = access->repeats;
        memcpy(strides + (ptrdiff_t)row_count++ * count, all + start, sizeof *all * (size_t)count);
    }
    sort_by_vote((Ballot){strides, row_count, size_list_slice(body->sizes, start, end), repeats},
                 inside_out);
    for (int i = 0; i < count; i++)
        order[i] = start + inside_out[count - 1 - i];
}

/* Arranges the loops `start` to `end`, whose new variables are counted from `first`. Gives their
 * sizes, and says in `old` what has become of each variable. */
static SizeList arrange(IndexScope *scope, const LoopBody *body, LoopOrdering how, int start,
                        int end, int first, Size *old)
{
    int count = end - start, *order = SCRATCH(scope, int, count);
    Size *variables = SCRATCH(scope, Size, count), *sizes = SCRATCH(scope, Size, count);
    if (!how.keeps_order)
        vote_on_order(scope, body, start, end, order);
    for (int i = 0; i < count; i++) {
        order[i] = how.keeps_order ? start + i : order[i];
        variables[i] = index_variable(scope, order[i]);
        sizes[i] = body->sizes.items[order[i]];
    }
    MergedLoops loops = {{sizes, count}, index_variables(scope, first, count)};
    if (how.merges)
        loops = merge_loops(scope, (SizeList){variables, count}, loops.sizes,
                            distinct_indices(scope, body, how.peer), true, first);
    for (int i = 0; i < count; i++)
        old[order[i]] = loops.old_variables.items[i];
    return loops.sizes;
}

LoopBody body_order_loops(IndexScope *scope, const LoopBody *body, LoopOrdering how)
{
    int middle = body->iteration_count, count = body->sizes.count;
    Size *old = SCRATCH(scope, Size, count);
    SizeList iteration = arrange(scope, body, how, 0, middle, 0, old);
    SizeList reduction = arrange(scope, body, how, middle, count, iteration.count, old);
    return body_reindex(scope, body, iteration, reduction, (SizeList){old, count});
}

LoopBody body_merge_loops(IndexScope *scope, const LoopBody *body)
{
    return body_order_loops(scope, body, (LoopOrdering){.keeps_order = true, .merges = true});
}

/* `old` has the old iteration variables alone. */
static LoopBody with_iteration(IndexScope *scope, const LoopBody *body, SizeList iteration,
                               SizeList old)
{
    SizeList reduction = body_reduction_sizes(body);
    SizeList moved = index_variables(scope, iteration.count, reduction.count);
    return body_reindex(scope, body, iteration, reduction, size_list_join(scope, old, moved));
}

LoopBody body_reorder(IndexScope *scope, const LoopBody *body, const int *order)
{
    int count = body->iteration_count;
    Size *sizes = SCRATCH(scope, Size, count), *old = SCRATCH(scope, Size, count);
    for (int i = 0; i < count; i++) {
        sizes[i] = body->sizes.items[order[i]];
        old[order[i]] = index_variable(scope, i);
    }
    return with_iteration(scope, body, (SizeList){sizes, count}, (SizeList){old, count});
}

LoopBody body_reshape(IndexScope *scope, const LoopBody *body, SizeList iteration)
{
    Size flat = index_flatten(index_variables(scope, 0, iteration.count), iteration);
    return with_iteration(scope, body, iteration,
                          index_unflatten(scope, flat, body_iteration_sizes(body)));
}

LoopBody body_expand(IndexScope *scope, const LoopBody *body, int loop, Size size)
{
    int count = body->iteration_count;
    Size *sizes = SCRATCH(scope, Size, count), *old = SCRATCH(scope, Size, count);
    for (int i = 0; i < count; i++) {
        Size variable = index_variable(scope, i);
        sizes[i] = i == loop ? size : body->sizes.items[i];
        old[i] = i == loop ? size_mod(variable, body->sizes.items[i]) : variable;
    }
    return with_iteration(scope, body, (SizeList){sizes, count}, (SizeList){old, count});
}

LoopBody body_split(IndexScope *scope, const LoopBody *body, int loop, Size inner)
{
    int count = body->iteration_count;
    Size *sizes = SCRATCH(scope, Size, count + 1), *old = SCRATCH(scope, Size, count);
    for (int i = 0; i < count; i++) {
        sizes[i + (i > loop)] = body->sizes.items[i];
        old[i] = index_variable(scope, i + (i > loop));
    }
    sizes[loop] = size_floor_div(sizes[loop], inner);
    sizes[loop + 1] = inner;
    old[loop] = size_add(size_mul(old[loop], inner), index_variable(scope, loop + 1));
    return with_iteration(scope, body, (SizeList){sizes, count + 1}, (SizeList){old, count});
}
