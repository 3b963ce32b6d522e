/* Elements of tensors: from memory, or through any chain of views to the lowering that makes them.
 */
#include "codegen/lower/lowering.h"

/* Lowerings call each other along a chain of operators, and so use the stack. */
enum { DEPTH_LIMIT = 1000, STEP_LIMIT = 10000 };

static OpLowering *const lowerings[LOWER_COUNT] = {
    [LOWER_NONE] = lower_formula,
#define X(name, work, function) [LOWER_##name] = (function),
#define WHOLE(name, work, function)
#include "ir/operator_lowerings.def"
#undef X
};

bool lower_is_abandoned(const Lowering *lowering)
{
    return lowering->is_refused || lowering->is_tangled || lowering->change.kind;
}

static StepId zero(Lowering *lowering, Dtype dtype)
{
    return step_constant(&lowering->builder, datum_int(0), dtype);
}

StepId lower_refuse(Lowering *lowering, const Member *member, const char *cause)
{
    const Graph *graph = lowering->ops->graph;
    if (!lowering->is_refused)
        diagnose_at(lowering->reason, node_position(graph, member->node), "%s %s",
                    node_op_name(graph, member->node), cause);
    lowering->is_refused = true;
    return lowering->builder.nest ? zero(lowering, DTYPE_FLOAT) : 0;
}

StepId lower_tangle(Lowering *lowering)
{
    lowering->is_tangled |= !lowering->change.kind;
    return zero(lowering, DTYPE_FLOAT);
}

Maker *lower_maker(const Lowering *lowering, const Tensor *tensor)
{
    const MapEntry *entry =
        map_find(&lowering->makers_by_storage, &tensor->storage, sizeof(Storage *));
    return entry ? (Maker *)entry->pointer : NULL;
}

/* A view's offset goes into the buffer's address, so that x[0] and x[1] can share their code. */
int lower_buffer(Lowering *lowering, const Tensor *tensor, bool is_written)
{
    Kernel *kernel = lowering->kernel;
    Size offset = size_mul(size_fix_if_small(tensor->offset), size_of(dtype_size(tensor->dtype)));
    const Size key[] = {size_of((intptr_t)tensor->storage), size_of(tensor->dtype), offset};
    MapEntry *entry = map_insert(&lowering->buffers, key, sizeof key);
    if (!entry->number) {
        vec_push(&kernel->buffers, (KernelBuffer){tensor->storage, offset});
        entry->number = kernel->buffers.count;
    }
    kernel->buffers.items[entry->number - 1].is_written |= is_written;
    return (int)entry->number - 1;
}

Index lower_address(Lowering *lowering, const Tensor *tensor, const Index *at)
{
    Index address = {0};
    for (int d = 0; d < tensor->rank; d++)
        address = index_add(&lowering->builder, address, at[d], tensor->strides[d]);
    return address;
}

Index *lower_indices(Lowering *lowering, const Index *at, int count)
{
    Index *copy = ARENA_NEW(lowering->builder.arena, Index, count + 1);
    for (int i = 0; at && i < count; i++)
        copy[i] = at[i];
    return copy;
}

StepId lower_result(Lowering *lowering, const Maker *maker, const Index *at)
{
    const Member *member = maker->member;
    StepBuilder *builder = &lowering->builder;
    if (lowering->depth == DEPTH_LIMIT || builder->nest->steps.count > STEP_LIMIT)
        return lower_refuse(lowering, member, "is part of more than one kernel can hold");
    struct {
        const Maker *maker;
        int fold_count;
        NodeId node;
        bool is_approximate;
    } caller = {lowering->maker, lowering->fold_count, builder->node, builder->is_approximate};
    lowering->maker = maker;
    lowering->fold_count = 0;
    builder->node = member->node;
    builder->is_approximate =
        node_int_attribute(lowering->ops->graph, member->node, "approximate", 0);
    lowering->depth++;
    StepId step =
        step_cast(builder, lowerings[member->overload->row->lowering](lowering, member, at),
                  maker_tensor(maker)->dtype);
    lowering->depth--;
    lowering->maker = caller.maker;
    lowering->fold_count = caller.fold_count;
    builder->node = caller.node;
    builder->is_approximate = caller.is_approximate;
    return step;
}

static bool has_layout_of(const Tensor *view, const Tensor *base)
{
    bool same = view->rank == base->rank && size_is(view->offset, 0);
    for (int d = 0; same && d < base->rank; d++)
        same =
            size_eq(view->sizes[d], base->sizes[d]) && size_eq(view->strides[d], base->strides[d]);
    return same;
}

/* A new tensor is dense, so an address in its storage names one of its elements. */
static const Index *place_in_base(Lowering *lowering, const Tensor *view, const Index *at,
                                  const Tensor *base)
{
    if (has_layout_of(view, base))
        return at;
    Index address = index_plus(lower_address(lowering, view, at), view->offset);
    Index *place = lower_indices(lowering, NULL, base->rank);
    for (Size above = size_of(INT64_MAX);;) {
        int next = -1;
        for (int d = 0; d < base->rank; d++) {
            Size stride = base->strides[d];
            if (size_exceeds(base->sizes[d], 1) && size_lt(stride, above) &&
                (next < 0 || size_lt(base->strides[next], stride)))
                next = d;
        }
        if (next < 0)
            return place;
        lower_divide(lowering, address, base->strides[next], &place[next], &address);
        above = base->strides[next];
    }
}

static MapEntry *element_entry(Lowering *lowering, const Maker *maker, const Index *at, int rank)
{
    buffer_truncate(&lowering->key, 0);
    buffer_append(&lowering->key, &maker, sizeof(Maker *));
    for (int d = 0; d < rank; d++)
        index_spell(&at[d], &lowering->key);
    return map_insert(&lowering->elements, lowering->key.data, lowering->key.length);
}

StepId lower_element(Lowering *lowering, const Tensor *tensor, const Index *at)
{
    /* Only a fold over nothing asks for an element of an empty tensor. */
    if (lower_is_abandoned(lowering) || is_empty(tensor))
        return zero(lowering, tensor->dtype);
    const Maker *maker = lower_maker(lowering, tensor);
    if (!maker || maker->is_stored)
        return step_add(&lowering->builder, (Step){STEP_LOAD, .dtype = tensor->dtype,
                                                   .slot = lower_buffer(lowering, tensor, false),
                                                   .index = lower_address(lowering, tensor, at)});
    const Tensor *base = maker_tensor(maker);
    if (base->dtype != tensor->dtype)
        return lower_refuse(lowering, maker->member, "has its bytes read as another dtype");
    const Index *seen_at = at;
    at = place_in_base(lowering, tensor, at, base);
    int64_t known = element_entry(lowering, maker, at, base->rank)->number;
    StepId step = known ? (StepId)known - 1 : lower_result(lowering, maker, at);
    element_entry(lowering, maker, at, base->rank)->number = step + 1;
    if (lowering->passer == lowering->maker &&
        tensor == lowering->maker->member->arguments[0].tensor)
        lower_store(lowering, tensor, seen_at, step);
    return step_cast(&lowering->builder, step, tensor->dtype);
}

StepId lower_working(Lowering *lowering, const Tensor *tensor, const Index *at)
{
    return step_cast(&lowering->builder, lower_element(lowering, tensor, at),
                     element_working_dtype(tensor->dtype));
}

StepId lower_broadcast(Lowering *lowering, const Tensor *tensor, const Index *at, int rank)
{
    Index *own = lower_indices(lowering, NULL, tensor->rank);
    for (int d = MAX(tensor->rank - rank, 0); d < tensor->rank; d++) {
        if (!size_is(tensor->sizes[d], 1))
            own[d] = at[d + rank - tensor->rank];
    }
    return lower_element(lowering, tensor, own);
}

StepId lower_number(Lowering *lowering, const Member *member, int argument, Dtype dtype)
{
    const Graph *graph = lowering->ops->graph;
    Datum number = member->arguments[argument];
    ValueId input = argument < node_input_count(graph, member->node)
                        ? node_input(graph, member->node, argument)
                        : 0;
    if (!input || value_is_constant(graph, input))
        return step_constant(&lowering->builder, number, dtype);
    Dtype given = number.kind == DATUM_FLOAT ? DTYPE_DOUBLE : DTYPE_LONG;
    Step parameter = {STEP_PARAMETER, .dtype = given, .slot = input,
                      .number = number.kind == DATUM_INT ? number : element_convert(number, given)};
    return step_cast(&lowering->builder, step_add(&lowering->builder, parameter), dtype);
}

StepId lower_size(Lowering *lowering, Size size, Dtype dtype)
{
    return step_cast(&lowering->builder, index_step(&lowering->builder, index_fixed(size)), dtype);
}

void lower_require(Lowering *lowering, StepId condition, const char *cause)
{
    Kernel *kernel = lowering->kernel;
    if (step_is_number(&lowering->builder, condition, 1))
        return;
    Fault fault = {lowering->maker->member->node, cause};
    int slot = 0;
    while (slot < kernel->faults.count && (kernel->faults.items[slot].node != fault.node ||
                                           kernel->faults.items[slot].cause != cause))
        slot++;
    if (slot == kernel->faults.count)
        vec_push(&kernel->faults, fault);
    step_add(&lowering->builder, (Step){STEP_REQUIRE, 0, DTYPE_BOOL, 1, {condition}, .slot = slot});
}

static bool may_change(const Lowering *lowering, const Term *term)
{
    const Loop *loop =
        term->loop == NO_LOOP ? NULL : &lowering->builder.nest->loops.items[term->loop];
    return loop && !loop->sweep && !loop->is_serial && !lower_is_abandoned(lowering);
}

void lower_divide(Lowering *lowering, Index index, Size divisor, Index *quotient, Index *remainder)
{
    if (index_divide(&lowering->builder, index, divisor, quotient, remainder))
        return;
    for (int i = 0; i < remainder->count; i++) {
        const Term *term = &remainder->terms[i];
        Size stride = size_magnitude(term->stride), inner = size_floor_div(divisor, stride);
        if (may_change(lowering, term) && size_divides(stride, divisor) &&
            size_lt(inner, term->count) && size_divides(inner, term->count))
            lowering->change = (LoopChange){CHANGE_SPLIT, term->loop, inner};
    }
    index_carry(&lowering->builder, divisor, quotient, remainder);
}

StepId lower_is_below(Lowering *lowering, Index index, Size bound)
{
    StepBuilder *builder = &lowering->builder;
    Bounds bounds = index_bounds(index);
    if (size_lt(bounds.high, bound) || size_le(bound, bounds.low))
        return step_constant(builder, datum_bool(size_lt(bounds.high, bound)), DTYPE_BOOL);
    if (index.count == 1 && may_change(lowering, index.terms)) {
        Size stride = index.terms[0].stride, room = size_sub(bound, index.offset);
        Size turn = size_exceeds(stride, 0) ? size_ceil_div(room, stride)
                                            : size_add(size_floor_div(room, stride), size_of(1));
        lowering->change = (LoopChange){CHANGE_CUT, index.terms[0].loop, turn};
    }
    return step_apply(builder, FORMULA_LT, index_step(builder, index),
                      lower_size(lowering, bound, DTYPE_LONG));
}

StepId lower_is_within(Lowering *lowering, Index index, Size size)
{
    StepId is_negative = lower_is_below(lowering, index, size_of(0));
    if (step_is_number(&lowering->builder, is_negative, 1))
        return zero(lowering, DTYPE_BOOL);
    return step_apply(&lowering->builder, FORMULA_AND,
                      step_with(&lowering->builder, FORMULA_XOR, is_negative, 1),
                      lower_is_below(lowering, index, size));
}

Index lower_flatten(Lowering *lowering, const Index *at, const Size *sizes, int rank)
{
    Index flat = {0};
    for (int d = 0; d < rank; d++)
        flat = index_add(&lowering->builder, at[d], flat, sizes[d]);
    return flat;
}

Index *lower_unflatten(Lowering *lowering, Index flat, const Size *sizes, int rank)
{
    Index *at = lower_indices(lowering, NULL, rank);
    for (int d = rank - 1; d > 0; d--)
        lower_divide(lowering, flat, sizes[d], &flat, &at[d]);
    at[0] = flat;
    return at;
}
