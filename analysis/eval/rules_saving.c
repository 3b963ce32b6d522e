/* The forms of layers that also give what their backward pass needs. */
#include "analysis/eval/layout.h"
#include "analysis/eval/rule_call.h"

static void give_extra(RuleCall *call, int index, Dtype dtype, const Size *sizes, int rank)
{
    Tensor *extra = call_tensor(call, dtype, sizes, rank);
    extra->requires_grad = false;
    call->results[index] = datum_tensor(extra);
}

bool rule_dropout_saving(RuleCall *call)
{
    const Tensor *self = call->self;
    Tensor *result = call_tensor(call, self->dtype, self->sizes, self->rank);
    layout_like_part(result, self);
    give_extra(call, 1, DTYPE_BOOL, self->sizes, self->rank);
    return call_return_tensor(call, result);
}

/* On the CPU they are only as wide as the input or the weight. */
static Dtype statistics_dtype(const RuleCall *call)
{
    const Tensor *weight = call_tensor_argument(call, "weight");
    return dtype_promote(call->self->dtype, device_is_cuda(call->self->device) ? DTYPE_FLOAT
                                            : weight && !weight->guessed       ? weight->dtype
                                                                               : call->self->dtype);
}

/* A mean and a reciprocal deviation for each stretch that is normalised. */
bool rule_normalize_saving(RuleCall *call)
{
    if (!rule_normalize(call))
        return false;
    const Tensor *self = call->self;
    Shape shape = shape_of(self);
    if (call_has(call, "group")) {
        shape = (Shape){2, {self->sizes[0], call_size(call, "group", size_of(1))}};
    } else if (!call_has(call, "normalized_shape")) {
        shape = (Shape){1, {call_int(call, "training", false) ? self->sizes[1] : size_of(0)}};
        give_extra(call, 3, DTYPE_BYTE, (Size[]){size_of(0)}, 1);
        call->results[4] = datum_int(0);
    } else {
        for (int back = call_sizes(call, "normalized_shape").rank; back > 0; back--)
            shape.sizes[shape.rank - back] = size_of(1);
    }
    Dtype dtype = statistics_dtype(call);
    give_extra(call, 1, dtype, shape.sizes, shape.rank);
    give_extra(call, 2, dtype, shape.sizes, shape.rank);
    return true;
}
