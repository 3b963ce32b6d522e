/* Sorting, and choosing by rank. One nest lays the keys out in rows, with whatever work makes them.
 * The library finds the order of each row, and a last nest reads the results off that. */
#include "codegen/lower/lowering.h"

typedef struct {
    const Member *member;
    /* These two have self's dimensions, of which the one that is sorted lies innermost. */
    Tensor *keys, *order;
    int dim;
} Sort;

/* Of `rows`, in the shape of `self` but for the length of `dim`. */
static Tensor *rows_along(const Member *member, const Tensor *rows, const Tensor *self, int dim)
{
    Tensor *view = tensor_new_view(member->arena, rows, MAX(self->rank, 1));
    Size stride = rows->sizes[1];
    for (int d = view->rank - 1; d >= 0; d--) {
        view->sizes[d] = d == dim ? rows->sizes[1] : self->sizes[d];
        view->strides[d] = d == dim ? size_of(1) : stride;
        stride = d == dim ? stride : size_mul(stride, self->sizes[d]);
    }
    return view;
}

static OpenOperand matrix_operand(Lowering *lowering, const Tensor *rows, bool is_written)
{
    return (OpenOperand){rows->dtype,
                         lower_buffer(lowering, rows, is_written),
                         2,
                         {rows->sizes[0], rows->sizes[1]},
                         {rows->sizes[1], size_of(1)}};
}

/* Finds the first `count` places of each row. With no `dim`, all of self is one row. */
static Sort find_order(Lowering *lowering, const Member *member, Size count)
{
    const Tensor *self = member->arguments[0].tensor;
    bool is_flat = !member_argument(member, "dim").kind || self->rank == 0;
    Sort sort = {member, .dim = is_flat ? 0 : member_dim(member, "dim", self->rank)};
    Size sizes[] = {size_of(1), is_flat ? tensor_numel(self) : self->sizes[sort.dim]};
    for (int d = 0; !is_flat && d < self->rank; d++)
        sizes[0] = d == sort.dim ? sizes[0] : size_mul(sizes[0], self->sizes[d]);
    const Tensor *keys = lower_temporary(
        lowering, self->dtype == DTYPE_BOOL ? DTYPE_LONG : element_working_dtype(self->dtype),
        sizes, 2);
    sizes[1] = size_is(count, 0) ? sizes[1] : count;
    const Tensor *order = lower_temporary(lowering, DTYPE_LONG, sizes, 2);
    sort.keys = rows_along(member, keys, is_flat ? &(Tensor){0} : self, sort.dim);
    sort.order = rows_along(member, order, is_flat ? &(Tensor){0} : self, sort.dim);
    Tensor *whole = tensor_new(member->arena, keys->dtype, self->rank, self->sizes);
    whole->storage = keys->storage;
    lower_fill(lowering, is_flat ? whole : sort.keys, member->arguments[0]);

    OpenOperand operands[OPERAND_COUNT] = {[OPERAND_RESULT] = matrix_operand(lowering, order, true),
                                           [OPERAND_LEFT] = matrix_operand(lowering, keys, false)};
    bool descends = member_int(member, "descending", false) || member_int(member, "largest", false);
    Routine routine = {descends ? ROUTINE_DESCENDING : ROUTINE_ASCENDING};
    Arena *arena = &lowering->kernel->arena;
    vec_push(&lowering->kernel->nests,
             (Nest){.routine = arena_copy(arena, &routine, sizeof routine),
                    arena_copy(arena, operands, sizeof operands),
                    member->node});
    nest_settle_routine(&vec_last(&lowering->kernel->nests));
    return sort;
}

/* Stores the results at `at`, from the place in the order that `ranked` names. */
static void store_ranked(Lowering *lowering, const Sort *sort, const Index *at, Index *ranked)
{
    const Member *member = sort->member;
    StepId place = lower_element(lowering, sort->order, ranked);
    ranked[sort->dim] = index_of_step(&lowering->builder, place, sort->keys->sizes[sort->dim]);
    for (int i = 0; i < member->result_count; i++) {
        bool gives_places = i == 1 || member->overload->row->promotion == PROMOTE_INDEX;
        lower_store(lowering, member->results[i].tensor, at,
                    gives_places ? place : lower_element(lowering, sort->keys, ranked));
    }
}

static void store_sorted(Lowering *lowering, const void *state, const Index *at)
{
    const Sort *sort = state;
    store_ranked(lowering, sort, at,
                 lower_indices(lowering, at, sort->member->results[0].tensor->rank));
}

static bool has_library(Lowering *lowering, const Member *member)
{
    if (!lowering->options.has_library)
        lower_refuse(lowering, member, "runs only in the library");
    return lowering->options.has_library;
}

void lower_sort(Lowering *lowering, const Member *member)
{
    const Tensor *result = member->results[0].tensor;
    if (is_empty(result) || !has_library(lowering, member))
        return;
    Sort sort = find_order(lowering, member, member_size(member, "k", 0, size_of(0)));
    lower_walk(lowering, (ElementWalk){result, store_sorted, &sort});
}

/* NaNs come last. Where there are any, the median is the first of them, unless it skips them. */
static Index median_rank(Lowering *lowering, const Sort *sort, const Index *row)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *keys = sort->keys;
    Fold fold = fold_begin(lowering, keys->sizes, keys->rank, UINT64_C(1) << sort->dim, row);
    StepId key = lower_element(lowering, keys, fold.at);
    StepId numbers =
        fold_end(lowering, &fold, FORMULA_ADD,
                 step_cast(builder, step_apply(builder, FORMULA_EQ, key, key), DTYPE_LONG));
    StepId rank =
        step_with(builder, FORMULA_TRUNC_DIV, step_with(builder, FORMULA_SUB, numbers, 1), 2);
    if (!member_int(sort->member, "skips_nans", false))
        rank = step_select(
            builder,
            step_apply(builder, FORMULA_LT, numbers, lower_size(lowering, fold.count, DTYPE_LONG)),
            numbers, rank);
    return index_of_step(builder, rank, fold.count);
}

static void store_chosen(Lowering *lowering, const void *state, const Index *at)
{
    const Sort *sort = state;
    bool keeps_dim = sort->member->results[0].tensor->rank == sort->order->rank;
    Index *ranked = lower_indices(lowering, NULL, sort->order->rank);
    for (int d = 0; d < sort->order->rank; d++) {
        if (d != sort->dim)
            ranked[d] = at[d - (d > sort->dim && !keeps_dim)];
    }
    Datum k = member_argument(sort->member, "k");
    ranked[sort->dim] =
        k.kind ? index_fixed(size_sub(k.integer, size_of(1))) : median_rank(lowering, sort, ranked);
    store_ranked(lowering, sort, at, ranked);
}

/* kthvalue and the medians. */
void lower_choice(Lowering *lowering, const Member *member)
{
    const Tensor *self = member->arguments[0].tensor, *result = member->results[0].tensor;
    Datum k = member_argument(member, "k");
    if (is_empty(result) || !has_library(lowering, member))
        return;
    if (is_empty(self) ||
        (k.kind &&
         (!size_exceeds(k.integer, 0) ||
          size_lt(self->rank ? self->sizes[member_dim(member, "dim", self->rank)] : size_of(1),
                  k.integer)))) {
        lower_refuse(lowering, member, "has too few elements to choose from");
        return;
    }
    Sort sort = find_order(lowering, member, k.kind ? k.integer : size_of(0));
    lower_walk(lowering, (ElementWalk){result, store_chosen, &sort});
}
