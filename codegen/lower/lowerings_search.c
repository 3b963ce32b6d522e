/* Operators that look for places: in a sorted row, or wherever a tensor is not zero. */
#include "codegen/lower/lowering.h"

/* A sorted row: the last dimension of `sorted`, in the order of `sorter` unless that is NULL. */
typedef struct {
    const Tensor *sorted, *sorter;
    const Index *at; /* in the other dimensions */
} Row;

static StepId row_element(Lowering *lowering, const Row *row, StepId place)
{
    int last = row->sorted->rank - 1;
    Size length = row->sorted->sizes[last];
    Index *own = lower_indices(lowering, row->at, last);
    own[last] = index_of_step(&lowering->builder, place, length);
    if (row->sorter)
        own[last] =
            lower_checked(lowering, lower_element(lowering, row->sorter, own), length, false).place;
    return lower_element(lowering, row->sorted, own);
}

/* The first place whose element passes `bounds` against the value, or else the row's length. Each
 * round halves the range as PyTorch's does, so a row with NaNs gives the same. Where its length is
 * a symbol the rounds come in fours, which keeps the guard on it loose. */
static StepId search(Lowering *lowering, const Row *row, FormulaOp bounds, StepId value)
{
    StepBuilder *builder = &lowering->builder;
    Size length = row->sorted->sizes[row->sorted->rank - 1];
    Dtype working = step_at(builder, value)->dtype;
    int rounds = 0;
    while (rounds < 62 && size_exceeds(length, (INT64_C(1) << rounds) - 1))
        rounds += length.expr ? 4 : 1;
    StepId high = lower_size(lowering, length, DTYPE_LONG), low = step_like(builder, high, 0);
    StepId last = step_with(builder, FORMULA_SUB, high, 1);
    for (; rounds > 0; rounds--) {
        StepId middle =
            step_with(builder, FORMULA_SHR, step_apply(builder, FORMULA_ADD, low, high), 1);
        StepId element = row_element(lowering, row, step_apply(builder, FORMULA_MIN, middle, last));
        StepId is_bound =
            step_apply(builder, FORMULA_OR, step_apply(builder, FORMULA_EQ, low, high),
                       step_apply(builder, bounds, step_cast(builder, element, working), value));
        high = step_select(builder, is_bound, middle, high);
        low = step_select(builder, is_bound, low, step_with(builder, FORMULA_ADD, middle, 1));
    }
    return low;
}

StepId lower_find_run(Lowering *lowering, const Tensor *ends, Index place)
{
    return search(lowering, &(Row){ends}, FORMULA_GT, index_step(&lowering->builder, place));
}

StepId lower_buckets(Lowering *lowering, const Member *member, const Index *at)
{
    const Tensor *self = member_tensor(member, "self"), *lone = member_tensor(member, "boundaries");
    Row row = {lone ? lone : member->arguments[0].tensor, member_tensor(member, "sorter"), at};
    bool fits = row.sorted->rank == 1 || (!lone && self->rank && row.sorted->rank == self->rank);
    for (int d = 0; fits && d < row.sorted->rank - 1; d++)
        fits = size_eq(row.sorted->sizes[d], self->sizes[d]);
    if (!fits || (row.sorter && !tensor_same_sizes(row.sorter, row.sorted)))
        return lower_refuse(lowering, member, "has boundaries that do not fit its values");
    Datum side = member_argument(member, "side");
    bool is_right = member_int(member, "right", false) ||
                    (side.kind == DATUM_STRING && strcmp(side.text, "right") == 0);
    Dtype common = element_working_dtype(dtype_promote(self->dtype, row.sorted->dtype));
    return search(lowering, &row, is_right ? FORMULA_GT : FORMULA_GE,
                  step_cast(&lowering->builder, lower_element(lowering, self, at),
                            common == DTYPE_BOOL ? DTYPE_LONG : common));
}

/* A walk that adds up as it goes. */
typedef struct {
    const Tensor *given, *result;
    const Tensor *total; /* one Long, unless the sum is a scan */
} Tally;

/* Of the elements up to `at`, in a serial walk of a vector. */
static StepId sum_so_far(Lowering *lowering, const Index *at, StepId element)
{
    return lower_running(lowering, at->count ? at->terms->loop : NO_LOOP, FORMULA_ADD, element);
}

/* A place that is zero writes back what the next row holds, so that nothing has to branch. */
static void list_place(Lowering *lowering, const void *state, const Index *at)
{
    const Tally *tally = state;
    StepBuilder *builder = &lowering->builder;
    Size rows = tally->result->sizes[0];
    StepId found = lower_reload(lowering, tally->total, NULL);
    StepId last = lower_size(lowering, size_sub(rows, size_of(1)), DTYPE_LONG);
    StepId is_listed =
        step_apply(builder, FORMULA_AND, step_apply(builder, FORMULA_LE, found, last),
                   step_cast(builder, lower_element(lowering, tally->given, at), DTYPE_BOOL));
    Index row = index_of_step(builder, step_apply(builder, FORMULA_MIN, found, last), rows);
    for (int d = 0; d < tally->given->rank; d++) {
        Index place[] = {row, index_fixed(size_of(d))};
        lower_overwrite(lowering, tally->result, place,
                        step_select(builder, is_listed, index_step(builder, at[d]),
                                    lower_reload(lowering, tally->result, place)));
    }
    lower_overwrite(
        lowering, tally->total, NULL,
        step_apply(builder, FORMULA_ADD, found, step_cast(builder, is_listed, DTYPE_LONG)));
}

/* The same by a scan of the flattened places, which a GPU's threads can share. */
static void send_place(Lowering *lowering, const void *state, const Index *flat)
{
    const Tally *tally = state;
    const Tensor *given = tally->given;
    StepBuilder *builder = &lowering->builder;
    Size rows = tally->result->sizes[0];
    const Index *at = lower_unflatten(lowering, *flat, given->sizes, given->rank);
    StepId is_set = step_cast(builder, lower_element(lowering, given, at), DTYPE_BOOL);
    StepId found = sum_so_far(lowering, flat, step_cast(builder, is_set, DTYPE_LONG));
    StepId is_listed =
        step_apply(builder, FORMULA_AND, is_set,
                   step_apply(builder, FORMULA_LE, found, lower_size(lowering, rows, DTYPE_LONG)));
    StepId row = step_select(builder, is_listed, step_with(builder, FORMULA_SUB, found, 1),
                             step_like(builder, found, 0));
    for (int d = 0; d < given->rank; d++)
        lower_send(lowering, tally->result,
                   (Index[]){index_of_step(builder, row, rows), index_fixed(size_of(d))},
                   index_step(builder, at[d]), is_listed, 0);
}

void lower_nonzero(Lowering *lowering, const Member *member)
{
    const Tensor *result = member->results[0].tensor;
    if (is_empty(result))
        return;
    lower_fill(lowering, result, datum_int(member_int(member, "fill_value", 0)));
    Tally tally = {member->arguments[0].tensor, result};
    if (lowering->options.is_for_gpu) {
        Tensor *flat = tensor_new_view(member->arena, tally.given, 1);
        flat->sizes[0] = tensor_numel(tally.given);
        lower_walk(lowering, (ElementWalk){flat, send_place, &tally, UINT64_MAX});
        return;
    }
    tally.total = lower_temporary(lowering, DTYPE_LONG, NULL, 0);
    lower_fill(lowering, tally.total, datum_int(0));
    lower_walk(lowering, (ElementWalk){tally.given, list_place, &tally, UINT64_MAX});
}

static void add_count(Lowering *lowering, const void *state, const Index *at)
{
    const Tally *tally = state;
    StepBuilder *builder = &lowering->builder;
    StepId count = lower_working(lowering, tally->given, at);
    lower_require(lowering, step_with(builder, FORMULA_GE, count, 0), "a count is negative");
    lower_store(lowering, tally->result, at, sum_so_far(lowering, at, count));
}

typedef struct {
    const Tensor *self, *ends, *result; /* with no self, the slices' numbers are the result */
    int dim;
    bool is_flat;
} Repeats;

static void repeat_slice(Lowering *lowering, const void *state, const Index *at)
{
    const Repeats *repeats = state;
    const Tensor *self = repeats->self, *result = repeats->result;
    StepBuilder *builder = &lowering->builder;
    Size count = repeats->ends->sizes[0];
    Index last = index_fixed(size_sub(count, size_of(1)));
    lower_require(lowering,
                  step_apply(builder, FORMULA_EQ, lower_element(lowering, repeats->ends, &last),
                             lower_size(lowering, result->sizes[repeats->dim], DTYPE_LONG)),
                  "its counts do not add up to its size");
    StepId slice =
        step_apply(builder, FORMULA_MIN, lower_find_run(lowering, repeats->ends, at[repeats->dim]),
                   index_step(builder, last));
    Index *own = lower_indices(lowering, at, result->rank);
    own[repeats->dim] = index_of_step(builder, slice, count);
    if (self && repeats->is_flat)
        own = lower_unflatten(lowering, own[0], self->sizes, self->rank);
    lower_store(lowering, result, at, self ? lower_element(lowering, self, own) : slice);
}

void lower_repeat_by_counts(Lowering *lowering, const Member *member)
{
    const Tensor *self = member_tensor(member, "self"), *given = member_tensor(member, "repeats");
    Repeats repeats = {self, .result = member->results[0].tensor,
                       .is_flat = member_argument(member, "dim").kind != DATUM_INT || !self->rank};
    repeats.dim = repeats.is_flat ? 0 : member_dim(member, "dim", self->rank);
    Tensor *counts = tensor_new_view(member->arena, given, 1);
    counts->sizes[0] =
        repeats.is_flat ? tensor_numel(self ? self : given) : self->sizes[repeats.dim];
    bool is_shared = size_is(tensor_numel(given), 1);
    if (!holds_indices(given) || given->rank > 1 ||
        (!is_shared && !size_eq(given->sizes[0], counts->sizes[0])) ||
        (is_empty(counts) && !is_empty(repeats.result))) {
        lower_refuse(lowering, member, "needs a count for each slice");
        return;
    }
    counts->strides[0] = is_shared ? size_of(0) : given->strides[0];
    repeats.ends = lower_temporary(lowering, DTYPE_LONG, counts->sizes, 1);
    lower_walk(lowering,
               (ElementWalk){counts, add_count, &(Tally){counts, repeats.ends}, UINT64_MAX});
    lower_walk(lowering, (ElementWalk){repeats.result, repeat_slice, &repeats});
}

static void drop_if_beaten(Lowering *lowering, const void *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *rivals = ((const Member *)member)->arguments[1].tensor,
                 *kept = ((const Member *)member)->results[0].tensor;
    if (at[1].count)
        builder->nest->loops.items[at[1].terms->loop].is_lockstep = lowering->options.is_for_gpu;
    StepId is_later =
        step_apply(builder, FORMULA_LT, index_step(builder, at[0]), index_step(builder, at[1]));
    StepId is_beaten =
        step_apply(builder, FORMULA_AND,
                   step_apply(builder, FORMULA_AND, is_later, lower_reload(lowering, kept, at)),
                   lower_element(lowering, rivals, at));
    lower_overwrite(lowering, kept, at + 1,
                    step_apply(builder, FORMULA_AND, lower_reload(lowering, kept, at + 1),
                               step_with(builder, FORMULA_XOR, is_beaten, 1)));
}

void lower_suppress(Lowering *lowering, const Member *member)
{
    const Tensor *self = member->arguments[0].tensor, *rivals = member->arguments[1].tensor;
    if (self->rank != 1 || rivals->rank != 2 || self->dtype != DTYPE_BOOL ||
        rivals->dtype != DTYPE_BOOL || !size_eq(rivals->sizes[0], self->sizes[0]) ||
        !size_eq(rivals->sizes[1], self->sizes[0])) {
        lower_refuse(lowering, member, "needs a Bool for each pair of places");
        return;
    }
    lower_fill(lowering, member->results[0].tensor, member->arguments[0]);
    lower_walk(lowering, (ElementWalk){rivals, drop_if_beaten, member, UINT64_MAX});
}
