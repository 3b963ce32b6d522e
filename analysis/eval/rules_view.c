/* Views that reorder, add, drop or stretch dimensions. */
#include "analysis/eval/view.h"

static void take_dimension(Tensor *view, int to, const Tensor *base, int from)
{
    view->sizes[to] = base->sizes[from];
    view->strides[to] = base->strides[from];
}

Tensor *view_copy(Arena *arena, const Tensor *base)
{
    return view_without(arena, base, 0);
}

Tensor *view_without(Arena *arena, const Tensor *base, uint64_t dims)
{
    Tensor *view = tensor_new_view(arena, base, base->rank);
    view->rank = 0;
    for (int d = 0; d < base->rank; d++) {
        if (!(dims >> d & 1))
            take_dimension(view, view->rank++, base, d);
    }
    return view;
}

Tensor *view_unsqueeze(Arena *arena, const Tensor *base, int dim)
{
    Tensor *view = tensor_new_view(arena, base, base->rank + 1);
    for (int d = 0; d < base->rank; d++)
        take_dimension(view, d + (d >= dim), base, d);
    view->sizes[dim] = size_of(1);
    view->strides[dim] =
        dim < base->rank ? size_mul(base->sizes[dim], base->strides[dim]) : size_of(1);
    return view;
}

bool rule_transpose(RuleCall *call)
{
    const Tensor *self = call->self;
    if (call->overload->row->rank && self->rank > 2)
        return call_refuse(call, "it takes at most 2 dimensions");
    bool has_axes = call_takes(call, "axis0");
    int a = call_dim(call, has_axes ? "axis0" : "dim0", MAX(self->rank, 1));
    int b = call_dim(call, has_axes ? "axis1" : "dim1", MAX(self->rank, 1));
    if (a < 0 || b < 0)
        return false;
    Tensor *view = view_copy(call->arena, self);
    if (a != b) {
        take_dimension(view, a, self, b);
        take_dimension(view, b, self, a);
    }
    return call_return_tensor(call, view);
}

bool rule_permute(RuleCall *call)
{
    const Tensor *self = call->self;
    bool reverses = !call_takes(call, "dims");
    Shape dims = call_sizes(call, "dims");
    uint64_t named;
    if (!reverses && (!call_match(call, size_of(dims.rank), size_of(self->rank), "ranks") ||
                      !call_dim_set(call, "dims", self->rank, &named)))
        return false;
    Tensor *view = tensor_new_view(call->arena, self, self->rank);
    for (int d = 0; d < self->rank; d++)
        take_dimension(view, d, self,
                       call_wrap(call, reverses ? -1 - d : dims.sizes[d].value, self->rank));
    return call_return_tensor(call, view);
}

bool rule_movedim(RuleCall *call)
{
    Tensor *self = call->self;
    Shape from = call_sizes(call, "source"), to = call_sizes(call, "destination");
    uint64_t moved, filled;
    if (!call_match(call, size_of(from.rank), size_of(to.rank), "numbers of dimensions") ||
        !call_dim_set(call, "source", self->rank, &moved) ||
        !call_dim_set(call, "destination", self->rank, &filled))
        return false;
    Tensor *view = tensor_new_view(call->arena, self, self->rank);
    for (int i = 0; self->rank && i < from.rank; i++)
        take_dimension(view, call_wrap(call, to.sizes[i].value, self->rank), self,
                       call_wrap(call, from.sizes[i].value, self->rank));
    const Tensor *rest = view_without(call->arena, self, moved);
    for (int d = 0, next = 0; d < self->rank; d++) {
        if (!(filled >> d & 1))
            take_dimension(view, d, rest, next++);
    }
    return call_return_tensor(call, view);
}

/* NULL once it has refused. A size of -1 keeps the base's. */
static Tensor *expand(RuleCall *call, const Tensor *base, const Shape *shape)
{
    if (shape->rank < base->rank) {
        call_refuse(call, "it is given fewer sizes than it has dimensions");
        return NULL;
    }
    Tensor *view = tensor_new_view(call->arena, base, shape->rank);
    for (int d = view->rank - 1, own = base->rank - 1; d >= 0; d--, own--) {
        Size wanted = shape->sizes[d];
        view->sizes[d] = size_of(1);
        if (own >= 0)
            take_dimension(view, d, base, own);
        else if (base->rank)
            view->strides[d] = size_mul(view->sizes[d + 1], view->strides[d + 1]);
        if ((own >= 0 && wanted.value == -1) || size_same(view->sizes[d], wanted))
            continue;
        if (!size_is(view->sizes[d], 1)) {
            if (!call_match(call, view->sizes[d], wanted, "sizes"))
                return NULL;
        } else if (!size_is(wanted, 1)) {
            view->sizes[d] = wanted;
            view->strides[d] = size_of(0);
        }
    }
    return view;
}

bool rule_expand(RuleCall *call)
{
    const Tensor *other = call_tensor_argument(call, "other");
    Shape shape = other ? shape_of(other) : call_sizes(call, "size");
    Tensor *view = expand(call, call->self, &shape);
    return view && call_return_tensor(call, view);
}

bool rule_broadcast_in_dim(RuleCall *call)
{
    Shape shape = call_sizes(call, "shape");
    uint64_t kept;
    if (!call_dim_set(call, "broadcast_dimensions", shape.rank, &kept))
        return false;
    if (__builtin_popcountll(kept) != call->self->rank)
        return call_refuse(call, "it needs a place for each of its dimensions");
    const Tensor *spread = call->self;
    for (int d = 0; d < shape.rank; d++)
        spread = kept >> d & 1 ? spread : view_unsqueeze(call->arena, spread, d);
    Tensor *view = expand(call, spread, &shape);
    return view && call_return_tensor(call, view);
}

static bool return_expanded(RuleCall *call, const DatumList *tensors, const Shape *shape)
{
    Datum list = datum_new_list(call->arena, DATUM_LIST, tensors->count);
    for (int i = 0; i < tensors->count; i++) {
        Tensor *view = expand(call, tensors->items[i].tensor, shape);
        if (!view)
            return false;
        list.list->items[i] = datum_tensor(view);
    }
    return call_return(call, list);
}

bool rule_broadcast(RuleCall *call)
{
    const DatumList *tensors = call_tensors(call, "tensors");
    Shape shape = {0};
    for (int i = 0; tensors && i < tensors->count; i++) {
        const Tensor *tensor = tensors->items[i].tensor;
        if (!shape_broadcast(call, &shape, tensor->sizes, tensor->rank))
            return false;
    }
    return tensors && call_afford(call, tensors->count) && return_expanded(call, tensors, &shape);
}

bool rule_meshgrid(RuleCall *call)
{
    const DatumList *tensors = call_tensors(call, "tensors");
    Datum indexing = call_argument(call, "indexing");
    if (!tensors || tensors->count > RANK_LIMIT || indexing.kind != DATUM_STRING)
        return call_give_up(call);
    bool swaps = strcmp(indexing.text, "xy") == 0 && tensors->count >= 2;
    Shape shape = {tensors->count};
    Datum axes = datum_new_list(call->arena, DATUM_LIST, tensors->count);
    for (int i = 0; i < tensors->count; i++) {
        Tensor *axis = tensors->items[i].tensor;
        if (axis->rank > 1)
            return call_refuse(call, "each must have at most one dimension");
        int dim = swaps && i < 2 ? 1 - i : i;
        shape.sizes[dim] = tensor_numel(axis);
        while (axis->rank < shape.rank - dim)
            axis = view_unsqueeze(call->arena, axis, axis->rank);
        axes.list->items[i] = datum_tensor(axis);
    }
    return return_expanded(call, axes.list, &shape);
}

bool rule_squeeze(RuleCall *call)
{
    const Tensor *self = call->self;
    uint64_t dims = UINT64_MAX;
    if (call_has(call, "dim") && !call_dim_set(call, "dim", self->rank, &dims))
        return false;
    for (int d = 0; d < self->rank; d++) {
        if (dims >> d & 1 && !size_is(self->sizes[d], 1))
            dims ^= UINT64_C(1) << d;
    }
    return call_return_tensor(call, view_without(call->arena, self, dims));
}

bool rule_unsqueeze(RuleCall *call)
{
    int dim = call_dim(call, "dim", call->self->rank + 1);
    return dim >= 0 && call_return_tensor(call, view_unsqueeze(call->arena, call->self, dim));
}

/* A vector becomes a row, and the third dimension is added last. */
bool rule_at_least(RuleCall *call)
{
    Tensor *view = call->self;
    while (view->rank < call->overload->row->rank)
        view = view_unsqueeze(call->arena, view, view->rank < 2 ? 0 : 2);
    return call_return_tensor(call, view);
}
