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

bool rule_transpose(Step *step)
{
    const Tensor *self = step->self;
    if (step_is(step, "t(") && self->rank > 2)
        return step_refuse(step, "it takes at most 2 dimensions");
    int a = step_dim(step, "dim0", MAX(self->rank, 1));
    int b = step_wrap(step, step_int(step, "dim1", -1), MAX(self->rank, 1));
    if (a < 0 || b < 0)
        return false;
    Tensor *view = view_copy(step->arena, self);
    if (a != b) {
        take_dimension(view, a, self, b);
        take_dimension(view, b, self, a);
    }
    return step_return_tensor(step, view);
}

bool rule_permute(Step *step)
{
    const Tensor *self = step->self;
    bool reverses = step_is(step, "numpy_T");
    Shape dims = step_sizes(step, "dims");
    uint64_t named;
    if (!reverses && (!step_match(step, size_of(dims.rank), size_of(self->rank), "ranks") ||
                      !step_dim_set(step, "dims", self->rank, &named)))
        return false;
    Tensor *view = tensor_new_view(step->arena, self, self->rank);
    for (int d = 0; d < self->rank; d++)
        take_dimension(view, d, self,
                       step_wrap(step, reverses ? -1 - d : dims.sizes[d].value, self->rank));
    return step_return_tensor(step, view);
}

bool rule_movedim(Step *step)
{
    Tensor *self = step->self;
    Shape from = step_sizes(step, "source"), to = step_sizes(step, "destination");
    uint64_t moved, filled;
    if (!step_match(step, size_of(from.rank), size_of(to.rank), "numbers of dimensions") ||
        !step_dim_set(step, "source", self->rank, &moved) ||
        !step_dim_set(step, "destination", self->rank, &filled))
        return false;
    Tensor *view = tensor_new_view(step->arena, self, self->rank);
    for (int i = 0; self->rank && i < from.rank; i++)
        take_dimension(view, step_wrap(step, to.sizes[i].value, self->rank), self,
                       step_wrap(step, from.sizes[i].value, self->rank));
    const Tensor *rest = view_without(step->arena, self, moved);
    for (int d = 0, next = 0; d < self->rank; d++) {
        if (!(filled >> d & 1))
            take_dimension(view, d, rest, next++);
    }
    return step_return_tensor(step, view);
}

/* NULL once it has refused. A size of -1 keeps the base's. */
static Tensor *expand(Step *step, const Tensor *base, const Shape *shape)
{
    if (shape->rank < base->rank) {
        step_refuse(step, "it is given fewer sizes than it has dimensions");
        return NULL;
    }
    Tensor *view = tensor_new_view(step->arena, base, shape->rank);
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
            if (!step_match(step, view->sizes[d], wanted, "sizes"))
                return NULL;
        } else if (!size_is(wanted, 1)) {
            view->sizes[d] = wanted;
            view->strides[d] = size_of(0);
        }
    }
    return view;
}

bool rule_expand(Step *step)
{
    const Tensor *other = step_tensor_argument(step, "other");
    Shape shape = other ? shape_of(other) : step_sizes(step, "size");
    Tensor *view = expand(step, step->self, &shape);
    return view && step_return_tensor(step, view);
}

static bool return_expanded(Step *step, const DatumList *tensors, const Shape *shape)
{
    Datum list = datum_new_list(step->arena, DATUM_LIST, tensors->count);
    for (int i = 0; i < tensors->count; i++) {
        Tensor *view = expand(step, tensors->items[i].tensor, shape);
        if (!view)
            return false;
        list.list->items[i] = datum_tensor(view);
    }
    return step_return(step, list);
}

bool rule_broadcast(Step *step)
{
    const DatumList *tensors = step_tensors(step, "tensors");
    Shape shape = {0};
    for (int i = 0; tensors && i < tensors->count; i++) {
        const Tensor *tensor = tensors->items[i].tensor;
        if (!shape_broadcast(step, &shape, tensor->sizes, tensor->rank))
            return false;
    }
    return tensors && step_afford(step, tensors->count) && return_expanded(step, tensors, &shape);
}

bool rule_meshgrid(Step *step)
{
    const DatumList *tensors = step_tensors(step, "tensors");
    Datum indexing = step_argument(step, "indexing");
    if (!tensors || tensors->count > RANK_LIMIT || indexing.kind != DATUM_STRING)
        return step_give_up(step);
    bool swaps = strcmp(indexing.text, "xy") == 0 && tensors->count >= 2;
    Shape shape = {tensors->count};
    Datum axes = datum_new_list(step->arena, DATUM_LIST, tensors->count);
    for (int i = 0; i < tensors->count; i++) {
        Tensor *axis = tensors->items[i].tensor;
        if (axis->rank > 1)
            return step_refuse(step, "each must have at most one dimension");
        int dim = swaps && i < 2 ? 1 - i : i;
        shape.sizes[dim] = tensor_numel(axis);
        while (axis->rank < shape.rank - dim)
            axis = view_unsqueeze(step->arena, axis, axis->rank);
        axes.list->items[i] = datum_tensor(axis);
    }
    return return_expanded(step, axes.list, &shape);
}

bool rule_squeeze(Step *step)
{
    const Tensor *self = step->self;
    uint64_t dims = UINT64_MAX;
    if (step_has(step, "dim") && !step_dim_set(step, "dim", self->rank, &dims))
        return false;
    for (int d = 0; d < self->rank; d++) {
        if (dims >> d & 1 && !size_is(self->sizes[d], 1))
            dims ^= UINT64_C(1) << d;
    }
    return step_return_tensor(step, view_without(step->arena, self, dims));
}

bool rule_unsqueeze(Step *step)
{
    int dim = step_dim(step, "dim", step->self->rank + 1);
    return dim >= 0 && step_return_tensor(step, view_unsqueeze(step->arena, step->self, dim));
}

/* A vector becomes a row, and the third dimension is added last. */
bool rule_at_least(Step *step)
{
    int rank = step_is(step, "atleast_1d") ? 1 : step_is(step, "atleast_2d") ? 2 : 3;
    Tensor *view = step->self;
    while (view->rank < rank)
        view = view_unsqueeze(step->arena, view, view->rank < 2 ? 0 : 2);
    return step_return_tensor(step, view);
}
