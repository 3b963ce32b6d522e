/* Operators that copy elements to other places: joining, gathering, repeating and padding. */
#include "analysis/eval/layout.h"
#include "analysis/eval/view.h"

/* cat has always passed over a tensor of size [0], whatever the others' shapes. */
static bool is_skipped(const Tensor *tensor)
{
    return tensor->rank == 1 && size_is(tensor->sizes[0], 0);
}

/* Only along the first dimension, which is how lists of sizes are joined. */
static void join_elements(RuleCall *call, Tensor *result, const DatumList *parts)
{
    Datum *elements = elements_new(call->arena, result);
    for (int i = 0, next = 0; elements && i < parts->count; i++) {
        const Tensor *part = parts->items[i].tensor;
        for (int j = 0; j < elements_count(part) && next < elements_count(result); j++, next++)
            elements[next] =
                part->elements ? elements_convert(part->elements[j], result->dtype) : (Datum){0};
    }
}

static bool join(RuleCall *call, const DatumList *parts, int64_t given_dim)
{
    const Tensor *model = parts->items[0].tensor;
    for (int i = 1; i < parts->count && is_skipped(model); i++)
        model = parts->items[i].tensor;
    int dim = is_skipped(model) ? 0 : call_wrap(call, given_dim, model->rank);
    if (dim < 0)
        return false;

    Shape shape = shape_of(model);
    shape.sizes[dim] = size_of(0);
    Dtype dtype = DTYPE_UNKNOWN;
    bool channels_last = true, followed = false;
    for (int i = 0; i < parts->count; i++) {
        const Tensor *part = parts->items[i].tensor;
        dtype = dtype_promote(dtype, part->dtype);
        channels_last = channels_last && layout_suggests_channels_last(part);
        followed |= part->elements != NULL;
        if (is_skipped(part))
            continue;
        if (!call_match(call, size_of(model->rank), size_of(part->rank), "ranks"))
            return false;
        for (int d = 0; d < shape.rank; d++) {
            if (d != dim && !call_match(call, shape.sizes[d], part->sizes[d], "other sizes"))
                return false;
        }
        shape.sizes[dim] = size_grow(shape.sizes[dim], part->sizes[dim]);
    }
    Tensor *result = call_tensor(call, dtype, shape.sizes, shape.rank);
    if (channels_last)
        tensor_set_channels_last(result);
    if (dim == 0 && followed)
        join_elements(call, result, parts);
    return call_return_tensor(call, result);
}

bool rule_cat(RuleCall *call)
{
    const DatumList *parts = call_tensors(call, "tensors");
    return parts && join(call, parts, call_int(call, "dim", 0));
}

/* Before a dimension that the parts have, PyTorch joins them along it and then splits it. */
static bool join_and_split(RuleCall *call, const DatumList *parts, int dim)
{
    const Tensor *first = parts->items[0].tensor;
    for (int i = 1; i < parts->count; i++) {
        const Tensor *part = parts->items[i].tensor;
        if (!call_match(call, size_of(first->rank), size_of(part->rank), "ranks") ||
            !call_match(call, first->sizes[dim], part->sizes[dim], "sizes"))
            return false;
    }
    if (!join(call, parts, dim))
        return false;
    const Tensor *joined = call->results[0].tensor;
    Shape shape = shape_of(view_unsqueeze(call->arena, first, dim));
    shape.sizes[dim] = size_of(parts->count);
    Tensor *stacked = view_reshape(call, joined, &shape);
    if (!stacked)
        return call_give_up(call);
    stacked->elements = elements_count(stacked) == elements_count(joined) ? joined->elements : NULL;
    return call_return_tensor(call, stacked);
}

bool rule_stack(RuleCall *call)
{
    const DatumList *parts = call_tensors(call, "tensors");
    if (!parts || !call_afford(call, parts->count))
        return false;
    int rank = parts->items[0].tensor->rank, dim = call_dim(call, "dim", rank + 1);
    if (dim < rank)
        return dim >= 0 && join_and_split(call, parts, dim);
    Datum slices = datum_new_list(call->arena, DATUM_LIST, parts->count);
    for (int i = 0; i < parts->count; i++) {
        const Tensor *part = parts->items[i].tensor;
        if (!call_match(call, size_of(rank), size_of(part->rank), "ranks"))
            return false;
        Tensor *slice = view_unsqueeze(call->arena, part, dim);
        slice->elements = part->elements;
        slices.list->items[i] = datum_tensor(slice);
    }
    return join(call, slices.list, dim);
}

static bool return_shape(RuleCall *call, const Shape *shape)
{
    Dtype dtype = call_dtype(call, call->self->dtype);
    return call_return_tensor(call, call_tensor(call, dtype, shape->sizes, shape->rank));
}

bool rule_index_select(RuleCall *call)
{
    Shape shape = shape_of(call->self);
    int dim = call_dim(call, "dim", MAX(shape.rank, 1));
    if (dim < 0)
        return false;
    shape.sizes[dim] = tensor_numel(call_tensor_argument(call, "index"));
    return return_shape(call, &shape);
}

bool rule_gather(RuleCall *call)
{
    Shape shape = shape_of(call_tensor_argument(call, "index"));
    return call_dim(call, "dim", MAX(call->self->rank, 1)) >= 0 && return_shape(call, &shape);
}

bool rule_embedding(RuleCall *call)
{
    const Tensor *weight = call->self;
    if (weight->rank != 2)
        return call_refuse(call, "the weight must have 2 dimensions");
    Shape shape = shape_of(call_tensor_argument(call, "indices"));
    shape_push(&shape, weight->sizes[1]);
    return return_shape(call, &shape);
}

bool rule_one_hot(RuleCall *call)
{
    Shape shape = shape_of(call->self);
    Size classes = call_size(call, "num_classes", size_of(-1));
    shape_push(&shape, classes);
    return classes.value < 0 ? call_give_up(call) : return_shape(call, &shape);
}

bool rule_repeat(RuleCall *call)
{
    const Tensor *self = call->self;
    Shape repeats = call_sizes(call, call_name_at(call, 1)),
          shape = {MAX(repeats.rank, self->rank)};
    if (repeats.rank < self->rank && call_takes(call, "repeats"))
        return call_refuse(call, "it is given fewer counts than it has dimensions");
    for (int back = 1; back <= shape.rank; back++)
        shape.sizes[shape.rank - back] =
            size_scale(back <= self->rank ? self->sizes[self->rank - back] : size_of(1),
                       back <= repeats.rank ? repeats.sizes[repeats.rank - back] : size_of(1));
    return return_shape(call, &shape);
}

bool rule_pad(RuleCall *call)
{
    const Tensor *self = call->self;
    Shape pad = call_sizes(call, call_name_at(call, 1)), shape = shape_of(self);
    if (pad.rank % 2 || pad.rank > 2 * self->rank)
        return call_refuse(call, "it takes two amounts for each padded dimension");
    bool grows = false;
    for (int i = 0; i < pad.rank; i++) {
        Size *size = &shape.sizes[self->rank - 1 - i / 2];
        *size = size_grow(*size, pad.sizes[i]);
        grows |= pad.sizes[i].value > 0;
    }
    Datum mode = call_argument(call, "mode");
    const char *kind = mode.kind == DATUM_STRING ? mode.text : "";
    Tensor *result = call_tensor(call, self->dtype, shape.sizes, shape.rank);
    if (strcmp(kind, "constant") != 0) {
        if (strcmp(kind, "circular") != 0 && pad.rank == 2 * (self->rank - 2))
            layout_suggest(result, self);
    } else if (grows) {
        layout_suggest(result, self);
    } else { /* it only crops, and clones what is left */
        Tensor *cropped = view_copy(call->arena, self);
        cropped->sizes = result->sizes;
        layout_preserve(result, cropped);
    }
    return call_return_tensor(call, result);
}

bool rule_diff(RuleCall *call)
{
    const Tensor *self = call->self;
    Shape shape = shape_of(self);
    int dim = call_dim(call, "dim", self->rank);
    if (dim < 0)
        return false;
    const Tensor *ends[] = {call_tensor_argument(call, "prepend"),
                            call_tensor_argument(call, "append")};
    Dtype dtype = self->dtype;
    for (int i = 0; i < COUNT_OF(ends); i++) {
        if (!ends[i] || call_int(call, "n", 1) == 0)
            continue;
        if (!call_match(call, size_of(self->rank), size_of(ends[i]->rank), "ranks"))
            return false;
        shape.sizes[dim] = size_grow(shape.sizes[dim], ends[i]->sizes[dim]);
        dtype = dtype_promote(dtype, ends[i]->dtype);
    }
    shape.sizes[dim] = size_sub(shape.sizes[dim], call_size(call, "n", size_of(1)));
    if (size_lt(shape.sizes[dim], size_of(0)))
        shape.sizes[dim] = size_of(0);
    Tensor *result = call_tensor(call, dtype, shape.sizes, shape.rank);
    if (!ends[0] && !ends[1])
        layout_like_part(result, self);
    return call_return_tensor(call, result);
}
