/* Reductions, and operators that work along a dimension. */
#include "analysis/eval/layout.h"
#include "analysis/eval/rule_call.h"

/* Only over everything, which is how a traced graph multiplies or compares its sizes. */
static void reduce_elements(RuleCall *call, Tensor *result)
{
    const OpRow *row = call->overload->row;
    const Tensor *self = call->self;
    if (!row->op || row->promotion == PROMOTE_INDEX || !self->elements ||
        elements_count(self) <= 0 || elements_count(result) != 1 ||
        dtype_class(result->dtype) > CLASS_INTEGER || result->dtype == DTYPE_BYTE)
        return;
    Datum total = elements_convert(self->elements[0], result->dtype);
    for (int i = 1; i < elements_count(self); i++)
        total = formula_apply(row->op, total, elements_convert(self->elements[i], result->dtype));
    *elements_new(call->arena, result) = elements_convert(total, result->dtype);
}

bool rule_reduce(RuleCall *call)
{
    const Tensor *self = call->self;
    uint64_t reduced;
    if (!call_dim_set(call, "dim", self->rank, &reduced))
        return false;
    /* No dimensions means all of them, except that any and all take an empty list at its word. */
    bool literal = call->overload->row->promotion == PROMOTE_BOOL && call_has(call, "dim");
    reduced = reduced || literal ? reduced : UINT64_MAX;
    bool keeps = call_int(call, "keepdim", false);
    Shape shape = {0};
    for (int d = 0; d < self->rank; d++) {
        if (!(reduced >> d & 1) || keeps)
            shape_push(&shape, reduced >> d & 1 ? size_of(1) : self->sizes[d]);
    }
    Tensor *result = call_tensor(call, call_dtype(call, self->dtype), shape.sizes, shape.rank);
    reduce_elements(call, result);
    return call_return_each(call, result);
}

bool rule_along(RuleCall *call)
{
    const Tensor *self = call_takes(call, "self") ? call_tensor_argument(call, "self") : call->self;
    uint64_t dims;
    if (!call_dim_set(call, "dim", self->rank, &dims))
        return false;
    Dtype dtype = call_int(call, "half_to_float", false) ? DTYPE_FLOAT
                  : call_int(call, "out_int32", false)   ? DTYPE_INT
                                                         : call_dtype(call, self->dtype);
    Tensor *result = call_tensor(call, dtype, self->sizes, self->rank);
    if (!call_takes(call, "shifts") ||
        call_sizes(call, "dims").rank) /* else it rolls them flattened */
        layout_as_listed(result, self, call->overload->row->strides);
    return call_return_each(call, result);
}

bool rule_topk(RuleCall *call)
{
    Shape shape = shape_of(call->self);
    int dim = call_dim(call, "dim", MAX(shape.rank, 1));
    if (dim < 0)
        return false;
    Size size = shape.rank ? shape.sizes[dim] : size_of(1);
    shape.sizes[dim] = call_size(call, "k", size);
    if (!size_le(shape.sizes[dim], size))
        return call_refuse(call, "k is larger than dimension %d", dim);
    return call_return_each(call, call_tensor(call, call->self->dtype, shape.sizes, shape.rank));
}
