/* Operators that copy elements to other places: joining, gathering, repeating and padding. */
#include "analysis/eval/layout.h"
#include "analysis/eval/view.h"

/* cat has always passed over a tensor of size [0], whatever the others' shapes. */
static bool is_skipped(const Tensor *tensor)
{
    return tensor->rank == 1 && size_is(tensor->sizes[0], 0);
}

/* Only along the first dimension, which is how lists of sizes are joined. */
static void join_elements(Step *step, Tensor *result, const DatumList *parts)
{
    Datum *elements = elements_new(step->arena, result);
    for (int i = 0, next = 0; elements && i < parts->count; i++) {
        const Tensor *part = parts->items[i].tensor;
        for (int j = 0; j < elements_count(part) && next < elements_count(result); j++, next++)
            elements[next] =
                part->elements ? elements_convert(part->elements[j], result->dtype) : (Datum){0};
    }
}

static bool join(Step *step, const DatumList *parts, int64_t given_dim)
{
    const Tensor *model = parts->items[0].tensor;
    for (int i = 1; i < parts->count && is_skipped(model); i++)
        model = parts->items[i].tensor;
    int dim = is_skipped(model) ? 0 : step_wrap(step, given_dim, model->rank);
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
        if (!step_match(step, size_of(model->rank), size_of(part->rank), "ranks"))
            return false;
        for (int d = 0; d < shape.rank; d++) {
            if (d != dim && !step_match(step, shape.sizes[d], part->sizes[d], "other sizes"))
                return false;
        }
        shape.sizes[dim] = size_grow(shape.sizes[dim], part->sizes[dim]);
    }
    Tensor *result = step_tensor(step, dtype, shape.sizes, shape.rank);
    if (channels_last)
        tensor_set_channels_last(result);
    if (dim == 0 && followed)
        join_elements(step, result, parts);
    return step_return_tensor(step, result);
}

bool rule_cat(Step *step)
{
    const DatumList *parts = step_tensors(step, "tensors");
    return parts && join(step, parts, step_int(step, "dim", 0));
}

/* Before a dimension that the parts have, PyTorch joins them along it and then splits it. */
static bool join_and_split(Step *step, const DatumList *parts, int dim)
{
    const Tensor *first = parts->items[0].tensor;
    for (int i = 1; i < parts->count; i++) {
        const Tensor *part = parts->items[i].tensor;
        if (!step_match(step, size_of(first->rank), size_of(part->rank), "ranks") ||
            !step_match(step, first->sizes[dim], part->sizes[dim], "sizes"))
            return false;
    }
    if (!join(step, parts, dim))
        return false;
    const Tensor *joined = step->results[0].tensor;
    Shape shape = shape_of(view_unsqueeze(step->arena, first, dim));
    shape.sizes[dim] = size_of(parts->count);
    Tensor *stacked = view_reshape(step, joined, &shape);
    if (!stacked)
        return step_give_up(step);
    stacked->elements = elements_count(stacked) == elements_count(joined) ? joined->elements : NULL;
    return step_return_tensor(step, stacked);
}

bool rule_stack(Step *step)
{
    const DatumList *parts = step_tensors(step, "tensors");
    if (!parts || !step_afford(step, parts->count))
        return false;
    int rank = parts->items[0].tensor->rank, dim = step_dim(step, "dim", rank + 1);
    if (dim < rank)
        return dim >= 0 && join_and_split(step, parts, dim);
    Datum slices = datum_new_list(step->arena, DATUM_LIST, parts->count);
    for (int i = 0; i < parts->count; i++) {
        const Tensor *part = parts->items[i].tensor;
        if (!step_match(step, size_of(rank), size_of(part->rank), "ranks"))
            return false;
        Tensor *slice = view_unsqueeze(step->arena, part, dim);
        slice->elements = part->elements;
        slices.list->items[i] = datum_tensor(slice);
    }
    return join(step, slices.list, dim);
}

static bool return_shape(Step *step, const Shape *shape)
{
    Dtype dtype = step_dtype(step, step->self->dtype);
    return step_return_tensor(step, step_tensor(step, dtype, shape->sizes, shape->rank));
}

bool rule_index_select(Step *step)
{
    Shape shape = shape_of(step->self);
    int dim = step_dim(step, "dim", MAX(shape.rank, 1));
    if (dim < 0)
        return false;
    shape.sizes[dim] = tensor_numel(step_tensor_argument(step, "index"));
    return return_shape(step, &shape);
}

bool rule_gather(Step *step)
{
    Shape shape = shape_of(step_tensor_argument(step, "index"));
    return step_dim(step, "dim", MAX(step->self->rank, 1)) >= 0 && return_shape(step, &shape);
}

bool rule_embedding(Step *step)
{
    const Tensor *weight = step->self;
    if (weight->rank != 2)
        return step_refuse(step, "the weight must have 2 dimensions");
    Shape shape = shape_of(step_tensor_argument(step, "indices"));
    shape_push(&shape, weight->sizes[1]);
    return return_shape(step, &shape);
}

bool rule_one_hot(Step *step)
{
    Shape shape = shape_of(step->self);
    Size classes = step_size(step, "num_classes", size_of(-1));
    shape_push(&shape, classes);
    return classes.value < 0 ? step_give_up(step) : return_shape(step, &shape);
}

bool rule_repeat(Step *step)
{
    const Tensor *self = step->self;
    Shape repeats = step_sizes(step, "repeats"), shape = {MAX(repeats.rank, self->rank)};
    if (repeats.rank < self->rank && !step_is(step, "tile("))
        return step_refuse(step, "it is given fewer counts than it has dimensions");
    for (int back = 1; back <= shape.rank; back++)
        shape.sizes[shape.rank - back] =
            size_scale(back <= self->rank ? self->sizes[self->rank - back] : size_of(1),
                       back <= repeats.rank ? repeats.sizes[repeats.rank - back] : size_of(1));
    return return_shape(step, &shape);
}

bool rule_pad(Step *step)
{
    const Tensor *self = step->self;
    Shape pad = step_sizes(step, "pad"), shape = shape_of(self);
    if (pad.rank % 2 || pad.rank > 2 * self->rank)
        return step_refuse(step, "it takes two amounts for each padded dimension");
    bool grows = false;
    for (int i = 0; i < pad.rank; i++) {
        Size *size = &shape.sizes[self->rank - 1 - i / 2];
        *size = size_grow(*size, pad.sizes[i]);
        grows |= pad.sizes[i].value > 0;
    }
    Datum mode = step_argument(step, "mode");
    const char *kind = mode.kind == DATUM_STRING ? mode.text : step->overload->row->schema;
    Tensor *result = step_tensor(step, self->dtype, shape.sizes, shape.rank);
    if (strncmp(kind, "constant", strlen("constant")) != 0) {
        if (strcmp(kind, "circular") != 0 && pad.rank == 2 * (self->rank - 2))
            layout_suggest(result, self);
    } else if (grows) {
        layout_suggest(result, self);
    } else { /* it only crops, and clones what is left */
        Tensor *cropped = view_copy(step->arena, self);
        cropped->sizes = result->sizes;
        layout_preserve(result, cropped);
    }
    return step_return_tensor(step, result);
}

bool rule_diff(Step *step)
{
    const Tensor *self = step->self;
    Shape shape = shape_of(self);
    int dim = step_dim(step, "dim", self->rank);
    if (dim < 0)
        return false;
    const Tensor *ends[] = {step_tensor_argument(step, "prepend"),
                            step_tensor_argument(step, "append")};
    Dtype dtype = self->dtype;
    for (int i = 0; i < COUNT_OF(ends); i++) {
        if (!ends[i])
            continue;
        if (!step_match(step, size_of(self->rank), size_of(ends[i]->rank), "ranks"))
            return false;
        shape.sizes[dim] = size_grow(shape.sizes[dim], ends[i]->sizes[dim]);
        dtype = dtype_promote(dtype, ends[i]->dtype);
    }
    shape.sizes[dim] = size_sub(shape.sizes[dim], step_size(step, "n", size_of(1)));
    if (size_lt(shape.sizes[dim], size_of(0)))
        shape.sizes[dim] = size_of(0);
    Tensor *result = step_tensor(step, dtype, shape.sizes, shape.rank);
    if (!ends[0] && !ends[1])
        layout_like_part(result, self);
    return step_return_tensor(step, result);
}
