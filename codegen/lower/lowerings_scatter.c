/* Operators that send each element to a place that a tensor of indices gives.
 *
 * The result starts as a copy of self, unless it is self. One walk over the elements then sends
 * them. It is serial along the dimensions that the indices stand for, so elements that meet arrive
 * in PyTorch's order on the CPU.
 *
 * Where that would leave most of a GPU idle, all are sent at once. Those that meet are combined
 * atomically. If they replace each other, they first agree on which of them is the last. */
#include "codegen/lower/lowering.h"

typedef struct {
    const Member *member;
    Tensor *shape; /* of the elements that are sent */
    uint64_t serial_dims;
    /* For each dimension of the target, indices of that shape; or else the dimension of the shape
     * that it follows. */
    const Tensor *indices[RANK_LIMIT];
    int follows[RANK_LIMIT];
    bool counts_from_end;

    const Tensor *target;
    Datum source;      /* a tensor of that shape or a constant; unknown for the member's `value` */
    FormulaOp combine; /* or 0, to replace */
    const Tensor *last_turns; /* for each place that the indices tell apart, who may replace it */
} Scatter;

/* As it is broadcast to the shape, with its own dimensions from `first` on. */
static Tensor *spread(const Scatter *scatter, const Tensor *tensor, int first)
{
    const Tensor *shape = scatter->shape;
    Tensor *view = tensor_new_view(scatter->member->arena, tensor, shape->rank);
    for (int d = 0, own = -first; d < shape->rank; d++, own++) {
        view->sizes[d] = shape->sizes[d];
        if (own >= 0 && own < tensor->rank && !size_is(tensor->sizes[own], 1))
            view->strides[d] = tensor->strides[own];
    }
    return view;
}

static StepId sent_element(Lowering *lowering, const Scatter *scatter, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Member *member = scatter->member;
    Dtype dtype = scatter->target->dtype, working = element_working_dtype(dtype);
    if (datum_is_number(scatter->source))
        return step_constant(builder, scatter->source, working);
    StepId element =
        scatter->source.kind
            ? lower_element(lowering, scatter->source.tensor, at)
            : lower_number(lowering, member, overload_find(member->overload, "value"), dtype);
    element = step_cast(builder, step_cast(builder, element, dtype), working);
    int alpha = overload_find(member->overload, "alpha");
    return alpha < 0 ? element
                     : step_apply(builder, fold_op(FORMULA_MUL, working), element,
                                  lower_number(lowering, member, alpha, working));
}

typedef struct {
    Index *place; /* in the target */
    StepId fits;  /* an element whose index is out of range changes nothing */
} Destination;

static Destination find_destination(Lowering *lowering, const Scatter *scatter, const Index *at)
{
    const Tensor *target = scatter->target;
    StepBuilder *builder = &lowering->builder;
    Destination to = {lower_indices(lowering, NULL, target->rank),
                      step_constant(builder, datum_bool(true), DTYPE_BOOL)};
    for (int d = 0; d < MAX(target->rank, 1); d++) {
        if (!scatter->indices[d]) {
            to.place[d] = at[scatter->follows[d]];
            continue;
        }
        Checked checked =
            lower_checked(lowering, lower_element(lowering, scatter->indices[d], at),
                          target->rank ? target->sizes[d] : size_of(1), scatter->counts_from_end);
        to.place[d] = checked.place;
        to.fits = step_apply(builder, FORMULA_AND, to.fits, checked.fits);
    }
    return to;
}

static void send_in_order(Lowering *lowering, const void *state, const Index *at)
{
    const Scatter *scatter = state;
    StepBuilder *builder = &lowering->builder;
    Destination to = find_destination(lowering, scatter, at);
    StepId element = sent_element(lowering, scatter, at),
           old = lower_reload(lowering, scatter->target, to.place);
    if (scatter->combine)
        element = step_apply(builder, fold_op(scatter->combine, step_at(builder, old)->dtype), old,
                             element);
    lower_overwrite(lowering, scatter->target, to.place,
                    step_select(builder, to.fits, element, old));
}

/* When the element at `at` would be sent, were they sent in order. */
static StepId find_turn(Lowering *lowering, const Scatter *scatter, const Index *at)
{
    Index turn = {0};
    for (int d = 0; d < scatter->shape->rank; d++) {
        if (scatter->serial_dims >> d & 1)
            turn = index_add(&lowering->builder, at[d], turn, scatter->shape->sizes[d]);
    }
    return index_step(&lowering->builder, turn);
}

static void send_at_once(Lowering *lowering, const void *state, const Index *at)
{
    const Scatter *scatter = state;
    StepBuilder *builder = &lowering->builder;
    Destination to = find_destination(lowering, scatter, at);
    if (scatter->last_turns) {
        StepId last = lower_working(lowering, scatter->last_turns, to.place);
        to.fits =
            step_apply(builder, FORMULA_AND, to.fits,
                       step_apply(builder, FORMULA_EQ, last, find_turn(lowering, scatter, at)));
    }
    lower_send(lowering, scatter->target, to.place, sent_element(lowering, scatter, at), to.fits,
               scatter->combine);
}

static void claim_place(Lowering *lowering, const void *state, const Index *at)
{
    const Scatter *scatter = state;
    Destination to = find_destination(lowering, scatter, at);
    lower_send(lowering, scatter->last_turns, to.place,
               scatter->combine ? find_turn(lowering, scatter, at)
                                : lower_size(lowering, size_of(0), DTYPE_LONG),
               to.fits, scatter->combine);
}

static bool indices_vary_along(const Scatter *scatter, int dim)
{
    bool varies = false;
    for (int d = 0; d < RANK_LIMIT; d++)
        varies |= scatter->indices[d] && !size_is(scatter->indices[d]->strides[dim], 0);
    return varies;
}

/* Only the places that are claimed are cleared first, so a large target costs no more. */
static const Tensor *find_last_turns(Lowering *lowering, Scatter claims)
{
    const Tensor *target = claims.target;
    Tensor *shape =
        tensor_new(claims.member->arena, DTYPE_INT, claims.shape->rank, claims.shape->sizes);
    Size sizes[RANK_LIMIT];
    for (int d = 0; d < target->rank; d++) {
        sizes[d] = target->sizes[d];
        if (!claims.indices[d] && !indices_vary_along(&claims, claims.follows[d]))
            sizes[d] = shape->sizes[claims.follows[d]] = size_of(1);
    }
    const Tensor *table = lower_temporary(lowering, DTYPE_INT, sizes, target->rank);
    Tensor *view = tensor_new_view(claims.member->arena, table, target->rank);
    for (int d = 0; d < target->rank; d++) {
        view->sizes[d] = target->sizes[d];
        view->strides[d] = size_is(sizes[d], 1) ? size_of(0) : table->strides[d];
    }
    claims.last_turns = view;
    lower_walk(lowering, (ElementWalk){shape, claim_place, &claims});
    claims.combine = FORMULA_MAX;
    lower_walk(lowering, (ElementWalk){shape, claim_place, &claims});
    return claims.last_turns;
}

/* Whether the elements that meet are all the same one. */
static bool sends_one_element(const Scatter *scatter)
{
    bool is_one = true;
    for (int d = 0; scatter->source.kind == DATUM_TENSOR && d < scatter->shape->rank; d++)
        is_one = is_one && (!(scatter->serial_dims >> d & 1) ||
                            size_is(scatter->source.tensor->strides[d], 0));
    return is_one;
}

static bool keeps_order(const Lowering *lowering, const Scatter *scatter)
{
    enum { FEW_TURNS = 16, MANY_THREADS = 1 << 18 };
    Dtype dtype = scatter->target->dtype;
    FormulaOp op = scatter->combine;
    bool order_shows = dtype_is_floating(dtype) && op;
    if (!lowering->options.is_for_gpu || (order_shows && lowering->options.is_deterministic) ||
        (op && dtype_size(dtype) == 1) /* there is no atomic operation on a byte */)
        return true;
    Size turns = size_of(1), threads = size_of(1);
    for (int d = 0; d < scatter->shape->rank; d++) {
        Size *count = scatter->serial_dims >> d & 1 ? &turns : &threads;
        *count = size_mul(*count, scatter->shape->sizes[d]);
    }
    return !size_exceeds(turns, FEW_TURNS) || size_exceeds(threads, MANY_THREADS) ||
           (!op && size_exceeds(turns, INT32_MAX));
}

static void send_all(Lowering *lowering, Scatter scatter, const Tensor *target, Datum source,
                     FormulaOp combine)
{
    scatter.target = target;
    scatter.source = source;
    scatter.combine = combine;
    if (is_empty(scatter.shape) || keeps_order(lowering, &scatter)) {
        lower_walk(lowering,
                   (ElementWalk){scatter.shape, send_in_order, &scatter, scatter.serial_dims});
        return;
    }
    if (!combine && !sends_one_element(&scatter))
        scatter.last_turns = find_last_turns(lowering, scatter);
    lower_walk(lowering, (ElementWalk){scatter.shape, send_at_once, &scatter});
}

static void divide_by_count(Lowering *lowering, const void *state, const Index *at)
{
    const Tensor *const *tensors = state, *sums = tensors[0], *counts = tensors[1];
    StepBuilder *builder = &lowering->builder;
    StepId sum = lower_reload(lowering, sums, at);
    StepId count = step_with(builder, FORMULA_MAX, lower_reload(lowering, counts, at), 1);
    Dtype working = step_at(builder, sum)->dtype;
    lower_store(lowering, sums, at,
                step_apply(builder, dtype_is_floating(working) ? FORMULA_DIV : FORMULA_FLOOR_DIV,
                           sum, step_cast(builder, count, working)));
}

/* What leaves any element of that dtype as it is. */
static Datum neutral_element(FormulaOp op, Dtype dtype)
{
    if (dtype_is_floating(dtype) || dtype == DTYPE_BOOL || op == FORMULA_ADD || op == FORMULA_MUL)
        return fold_identity(fold_op(op, dtype), dtype);
    int64_t largest = dtype == DTYPE_BYTE ? UINT8_MAX : INT64_MAX >> (64 - 8 * dtype_size(dtype));
    return datum_int(op == FORMULA_MIN ? largest : ~largest);
}

static void run_scatter(Lowering *lowering, const Scatter *scatter, FormulaOp combine)
{
    const Member *member = scatter->member;
    const Tensor *result = member->results[0].tensor;
    Datum reduce = member_argument(member, "reduce");
    bool includes_self = member_int(member, "include_self", true);
    bool averages = reduce.kind && strcmp(reduce.text, "mean") == 0;
    combine = reduce.kind ? reduction_named(reduce.text) : combine;
    if ((reduce.kind && !combine) || (averages && result->dtype == DTYPE_BOOL)) {
        lower_refuse(lowering, member, "has no such reduction");
        return;
    }
    if (member->overload->written < 0)
        lower_fill(lowering, result, member->arguments[0]);
    if (!includes_self)
        send_all(lowering, *scatter, result, neutral_element(combine, result->dtype), 0);
    send_all(lowering, *scatter, result, scatter->source, combine);
    if (!averages)
        return;
    const Tensor *counts = lower_temporary(lowering, DTYPE_INT, result->sizes, result->rank);
    lower_fill(lowering, counts, datum_int(includes_self));
    send_all(lowering, *scatter, counts, datum_int(1), FORMULA_ADD);
    lower_walk(lowering,
               (ElementWalk){result, divide_by_count, (const Tensor *[]){result, counts}});
}

static Size extent(const Tensor *tensor, int dim)
{
    return tensor->rank ? tensor->sizes[dim] : size_of(1);
}

/* With a shape of self's rank, in which only `dim` is indexed. It has none if there is no `dim`. */
static Scatter scatter_along(const Member *member, int dim)
{
    const Tensor *self = member->arguments[0].tensor;
    int rank = MAX(self->rank, 1);
    if (dim < 0 || dim >= rank)
        return (Scatter){member};
    Scatter scatter = {member, tensor_new_view(member->arena, self, rank), UINT64_C(1) << dim};
    for (int d = 0; d < rank; d++)
        scatter.follows[d] = d;
    return scatter;
}

void lower_scatter(Lowering *lowering, const Member *member)
{
    const Tensor *self = member->arguments[0].tensor, *index = member_tensor(member, "index"),
                 *source = member_tensor(member, "src");
    int dim = member_dim(member, "dim", self->rank), rank = MAX(self->rank, 1);
    Scatter scatter = scatter_along(member, dim);
    bool fits = scatter.shape;
    if (fits && !is_empty(index)) {
        fits = holds_indices(index) && MAX(index->rank, 1) == rank &&
               (!source || MAX(source->rank, 1) == rank);
        for (int d = 0; fits && d < rank; d++) {
            Size size = scatter.shape->sizes[d] = extent(index, d);
            fits = (d == dim || size_le(size, extent(self, d))) &&
                   (!source || size_le(size, extent(source, d)));
        }
    }
    if (!fits) {
        lower_refuse(lowering, member, "has indices that do not fit its tensors");
        return;
    }
    scatter.indices[dim] = spread(&scatter, index, 0);
    scatter.source = source ? datum_tensor(spread(&scatter, source, 0)) : (Datum){0};
    run_scatter(lowering, &scatter, member->overload->row->op);
}

/* index_add and its kin, whose index is a vector that picks whole slices. */
void lower_scatter_slices(Lowering *lowering, const Member *member)
{
    const Tensor *self = member->arguments[0].tensor, *index = member_tensor(member, "index");
    const Tensor *slices = member_tensor(member, "source"), *value = member_tensor(member, "value");
    if (!index) {
        lower_runs(lowering, member);
        return;
    }
    int dim = member_dim(member, "dim", self->rank), rank = MAX(self->rank, 1);
    Scatter scatter = scatter_along(member, dim);
    bool fits = scatter.shape && holds_indices(index) && index->rank <= 1 &&
                (slices ? MAX(slices->rank, 1) == rank : !value || value->rank == 0);
    for (int d = 0; fits && d < rank; d++) {
        scatter.shape->sizes[d] = d == dim ? tensor_numel(index) : self->sizes[d];
        fits = !slices || size_eq(extent(slices, d), scatter.shape->sizes[d]);
    }
    if (!fits) {
        lower_refuse(lowering, member, "has indices that do not fit its tensors");
        return;
    }
    scatter.indices[dim] = spread(&scatter, index, dim);
    scatter.counts_from_end = !slices;
    if (slices || value)
        scatter.source = datum_tensor(spread(&scatter, slices ? slices : value, 0));
    run_scatter(lowering, &scatter, member->overload->row->op);
}

/* Broadcasts the `count` sizes that end at `end` with the tensor's. Only they may grow if `grows`.
 */
static bool broadcast_sizes(Size *end, int count, const Tensor *tensor, bool grows)
{
    bool fits = tensor->rank <= count;
    for (int back = 1; fits && back <= tensor->rank; back++) {
        Size own = tensor->sizes[tensor->rank - back];
        if (grows && size_is(end[-back], 1))
            end[-back] = own;
        fits = size_is(own, 1) || size_eq(own, end[-back]);
    }
    return fits;
}

/* The shape is that of self[indices], as lower_index has it. */
static bool read_subscripts(Scatter *scatter, const Tensor *self, const DatumList *indices)
{
    uint64_t dims = 0;
    int shared = 0;
    for (int d = 0; d < indices->count; d++) {
        if (indices->items[d].kind != DATUM_TENSOR)
            continue;
        if (d >= self->rank || !holds_indices(indices->items[d].tensor))
            return false;
        dims |= UINT64_C(1) << d;
        shared = MAX(shared, indices->items[d].tensor->rank);
    }
    int rank = self->rank - __builtin_popcountll(dims) + shared;
    if (!dims || rank > RANK_LIMIT)
        return false;
    int first = __builtin_ctzll(dims), place = (dims >> first) & ((dims >> first) + 1) ? 0 : first;
    Tensor *shape = scatter->shape = tensor_new_view(scatter->member->arena, self, rank);
    for (int d = place; d < place + shared; d++) {
        shape->sizes[d] = size_of(1);
        scatter->serial_dims |= UINT64_C(1) << d;
    }
    for (int d = 0, plain = 0; d < self->rank; d++) {
        if (!(dims >> d & 1)) {
            scatter->follows[d] = plain < place ? plain : plain + shared;
            shape->sizes[scatter->follows[d]] = self->sizes[d];
            plain++;
        } else if (!broadcast_sizes(shape->sizes + place + shared, shared, indices->items[d].tensor,
                                    true)) {
            return false;
        }
    }
    for (; dims; dims &= dims - 1) {
        const Tensor *index = indices->items[__builtin_ctzll(dims)].tensor;
        scatter->indices[__builtin_ctzll(dims)] =
            spread(scatter, index, place + shared - index->rank);
    }
    return true;
}

void lower_index_put(Lowering *lowering, const Member *member)
{
    const Tensor *values = member_tensor(member, "values");
    Scatter scatter = {member, .counts_from_end = true};
    if (!read_subscripts(&scatter, member->arguments[0].tensor, member->arguments[1].list) ||
        !broadcast_sizes(scatter.shape->sizes + scatter.shape->rank, scatter.shape->rank, values,
                         false)) {
        lower_refuse(lowering, member, "is given a mask, or indices that do not fit its tensors");
        return;
    }
    scatter.source = datum_tensor(spread(&scatter, values, scatter.shape->rank - values->rank));
    run_scatter(lowering, &scatter, member_int(member, "accumulate", false) ? FORMULA_ADD : 0);
}
