/* Reductions, and operators that work along a dimension. */
#include "analysis/eval/layout.h"
#include "analysis/eval/step.h"

/* Only over everything, which is how a traced graph multiplies or compares its sizes. */
static void reduce_elements(Step *step, Tensor *result)
{
    static const struct {
        const char *name;
        FormulaOp op;
    } folds[] = {{"sum(", FORMULA_ADD}, {"prod(", FORMULA_MUL}, {"max(", FORMULA_MAX},
                 {"min(", FORMULA_MIN}, {"any(", FORMULA_OR},   {"all(", FORMULA_AND}};
    const Tensor *self = step->self;
    if (!self->elements || elements_count(self) <= 0 || elements_count(result) != 1 ||
        dtype_class(result->dtype) > CLASS_INTEGER || result->dtype == DTYPE_BYTE)
        return;
    for (int f = 0; f < COUNT_OF(folds); f++) {
        if (!step_is(step, folds[f].name))
            continue;
        Datum total = elements_convert(self->elements[0], result->dtype);
        for (int i = 1; i < elements_count(self); i++)
            total = formula_apply(folds[f].op, total,
                                  elements_convert(self->elements[i], result->dtype));
        *elements_new(step->arena, result) = elements_convert(total, result->dtype);
    }
}

bool rule_reduce(Step *step)
{
    const Tensor *self = step->self;
    uint64_t reduced;
    if (!step_dim_set(step, "dim", self->rank, &reduced))
        return false;
    /* No dimensions means all of them, except that any and all take an empty list at its word. */
    bool literal = step->overload->row->promotion == PROMOTE_BOOL && step_has(step, "dim");
    reduced = reduced || literal ? reduced : UINT64_MAX;
    bool keeps = step_int(step, "keepdim", false);
    Shape shape = {0};
    for (int d = 0; d < self->rank; d++) {
        if (!(reduced >> d & 1) || keeps)
            shape_push(&shape, reduced >> d & 1 ? size_of(1) : self->sizes[d]);
    }
    Tensor *result = step_tensor(step, step_dtype(step, self->dtype), shape.sizes, shape.rank);
    reduce_elements(step, result);
    return step_return_each(step, result);
}

bool rule_along(Step *step)
{
    const Tensor *self =
        step_is(step, "searchsorted(") ? step_tensor_argument(step, "self") : step->self;
    uint64_t dims;
    if (!step_is(step, "roll(") && !step_dim_set(step, "dim", self->rank, &dims))
        return false;
    Dtype dtype = step_int(step, "half_to_float", false) ? DTYPE_FLOAT
                  : step_int(step, "out_int32", false)   ? DTYPE_INT
                                                         : step_dtype(step, self->dtype);
    Tensor *result = step_tensor(step, dtype, self->sizes, self->rank);
    if (!step_is(step, "roll(") || step_sizes(step, "dim").rank) /* else it rolls them flattened */
        layout_as_listed(result, self, step->overload->row->strides);
    return step_return_each(step, result);
}

/* topk keeps k along a dimension, and glu half. */
bool rule_topk(Step *step)
{
    Shape shape = shape_of(step->self);
    int dim = step_dim(step, "dim", MAX(shape.rank, 1));
    if (dim < 0)
        return false;
    Size size = shape.rank ? shape.sizes[dim] : size_of(1);
    shape.sizes[dim] = step_size(step, "k", size_floor_div(size, size_of(2)));
    if (step_has(step, "k") && !size_le(shape.sizes[dim], size))
        return step_refuse(step, "k is larger than dimension %d", dim);
    Tensor *result = step_tensor(step, step->self->dtype, shape.sizes, shape.rank);
    if (!step_has(step, "k"))
        layout_like_part(result, step->self);
    return step_return_each(step, result);
}

bool rule_loss(Step *step)
{
    const Tensor *self = step->self, *target = step_tensor_argument(step, "target");
    bool has_classes = overload_find(step->overload, "ignore_index") >= 0;
    Shape shape = {0};
    if (step_int(step, "reduction", 1) == 0) {
        shape = shape_of(self);
        if (has_classes && self->rank) {
            int classes = MIN(1, self->rank - 1);
            shape.rank = classes;
            shape_extend(&shape, self->sizes + classes + 1, self->rank - classes - 1);
        } else if (!shape_broadcast(step, &shape, target->sizes, target->rank)) {
            return false;
        }
    }
    Tensor *result = step_tensor(step, self->dtype, shape.sizes, shape.rank);
    if (shape.rank && !has_classes)
        layout_elementwise(result, (const Tensor *[]){self, target}, 2);
    return step_return_tensor(step, result);
}
