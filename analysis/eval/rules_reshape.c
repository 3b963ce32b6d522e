/* The same elements in the same order under other sizes: a view where the strides allow it. */
#include "analysis/eval/layout.h"
#include "analysis/eval/view.h"

/* Works out a size of -1 from the number of elements. */
static bool infer_sizes(RuleCall *call, Shape *shape, Size numel)
{
    Size known = size_of(1);
    int open = -1;
    for (int d = 0; d < shape->rank; d++) {
        if (shape->sizes[d].value >= 0)
            known = size_mul(known, shape->sizes[d]);
        else if (open < 0 && size_is(shape->sizes[d], -1))
            open = d;
        else
            return call_refuse(call, "only one size may be negative, and it must be -1");
    }
    if (open < 0)
        return call_match(call, numel, known, "numbers of elements");
    if (known.value == 0 || !size_is(size_mod(numel, known), 0))
        return call_refuse(call, "%lld elements do not divide into parts of %lld",
                           (long long)numel.value, (long long)known.value);
    shape->sizes[open] = size_floor_div(numel, known);
    return true;
}

/* Each run of dimensions that is contiguous in itself may be cut up anew. */
bool layout_as_view(const Tensor *base, Tensor *view)
{
    int next = view->rank - 1;
    Size run = size_of(1), covered = size_of(1), unit = base->strides[base->rank - 1];
    for (int d = base->rank - 1; d >= 0; d--) {
        run = size_mul(run, base->sizes[d]);
        if (d > 0 &&
            (size_is(base->sizes[d - 1], 1) || size_eq(base->strides[d - 1], size_mul(run, unit))))
            continue;
        /* The equality that follows implies whatever `<` would have recorded. */
        for (; next >= 0 && (covered.value < run.value || size_is(view->sizes[next], 1)); next--) {
            view->strides[next] = size_mul(covered, unit);
            covered = size_mul(covered, view->sizes[next]);
        }
        if (!size_eq(covered, run))
            return false;
        run = covered = size_of(1);
        unit = base->strides[MAX(d - 1, 0)];
    }
    return next < 0;
}

Tensor *view_reshape(RuleCall *call, const Tensor *base, const Shape *shape)
{
    const Tensor *plain = call_tensor(call, base->dtype, shape->sizes, shape->rank);
    Tensor *view = tensor_new_view(call->arena, base, 0);
    view->rank = plain->rank;
    view->sizes = plain->sizes;
    view->strides = plain->strides;
    return base->rank == 0 || tensor_numel(base).value == 0 || layout_as_view(base, view) ? view
                                                                                          : NULL;
}

static bool return_reshaped_copy(RuleCall *call, const Shape *shape)
{
    const Tensor *self = call->self;
    Tensor *copy = call_tensor(call, self->dtype, shape->sizes, shape->rank);
    copy->requires_grad &= self->requires_grad;
    copy->elements = elements_count(copy) == elements_count(self) ? self->elements : NULL;
    return call_return_tensor(call, copy);
}

static bool reshape(RuleCall *call, const Shape *shape, bool may_copy)
{
    Tensor *view = view_reshape(call, call->self, shape);
    if (view)
        return call_return_tensor(call, view);
    return may_copy ? return_reshaped_copy(call, shape)
                    : call_refuse(call, "its strides allow no such view; use reshape");
}

static bool reshape_as_asked(RuleCall *call, bool may_copy)
{
    const Tensor *other = call_tensor_argument(call, "other");
    Shape shape = other ? shape_of(other) : call_sizes(call, call_name_at(call, 1));
    return infer_sizes(call, &shape, tensor_numel(call->self)) && reshape(call, &shape, may_copy);
}

bool rule_view(RuleCall *call)
{
    return reshape_as_asked(call, false);
}

bool rule_reshape(RuleCall *call)
{
    return reshape_as_asked(call, true);
}

bool rule_flatten(RuleCall *call)
{
    Tensor *self = call->self;
    int first = call_dim(call, "start_dim", MAX(self->rank, 1));
    int last = call_wrap(call, call_int(call, "end_dim", -1), MAX(self->rank, 1));
    if (first < 0 || last < first)
        return call_refuse(call, "start_dim comes after end_dim");
    if (self->rank == 0)
        return reshape(call, &(Shape){1, {size_of(1)}}, true);
    if (!call_takes(call, "start_dim") /* ravel */ && !tensor_is_contiguous(self))
        return return_reshaped_copy(call, &(Shape){1, {tensor_numel(self)}});
    if (first == last)
        return call_return_tensor(call, self);
    Shape shape = {0};
    shape_extend(&shape, self->sizes, first + 1);
    for (int d = first + 1; d <= last; d++)
        shape.sizes[first] = size_mul(shape.sizes[first], self->sizes[d]);
    shape_extend(&shape, self->sizes + last + 1, self->rank - last - 1);
    return reshape(call, &shape, true);
}

bool rule_unflatten(RuleCall *call)
{
    const Tensor *self = call->self;
    int dim = call_dim(call, "dim", self->rank);
    Shape parts = call_sizes(call, "sizes"), shape = {0};
    if (dim < 0 || !infer_sizes(call, &parts, self->sizes[dim]))
        return false;
    shape_extend(&shape, self->sizes, dim);
    shape_extend(&shape, parts.sizes, parts.rank);
    shape_extend(&shape, self->sizes + dim + 1, self->rank - dim - 1);
    return reshape(call, &shape, false);
}

/* The same bytes as other elements. If those are of another size, the last dimension makes up for
 * it. */
bool rule_view_dtype(RuleCall *call)
{
    const Tensor *self = call->self;
    Tensor *view = view_copy(call->arena, self);
    view->dtype = call_dtype(call, self->dtype);
    view->requires_grad = view->wrapped = false;
    int from = dtype_size(self->dtype), to = dtype_size(view->dtype), last = self->rank - 1;
    if (from == to)
        return call_return_tensor(call, view);
    if (last < 0 || !size_is(self->strides[last], 1))
        return call_refuse(call, "elements of another size need a last dimension of stride 1");
    for (int d = -1; d <= last; d++) {
        Size *count = d < 0 ? &view->offset : d < last ? &view->strides[d] : &view->sizes[d];
        if (from < to && !size_is(size_mod(*count, size_of(to / from)), 0))
            return call_refuse(call, "its last size, strides and offset must be multiples of %d",
                               to / from);
        *count = from < to ? size_floor_div(*count, size_of(to / from))
                           : size_mul(*count, size_of(from / to));
    }
    return call_return_tensor(call, view);
}
