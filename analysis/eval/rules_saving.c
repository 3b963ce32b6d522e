/* The forms of layers that also give what their backward pass needs. */
#include "analysis/eval/layout.h"
#include "analysis/eval/step.h"

static void give_extra(Step *step, int index, Dtype dtype, const Size *sizes, int rank)
{
    Tensor *extra = step_tensor(step, dtype, sizes, rank);
    extra->requires_grad = false;
    step->results[index] = datum_tensor(extra);
}

bool rule_dropout_saving(Step *step)
{
    const Tensor *self = step->self;
    Tensor *result = step_tensor(step, self->dtype, self->sizes, self->rank);
    layout_like_part(result, self);
    give_extra(step, 1, DTYPE_BOOL, self->sizes, self->rank);
    return step_return_tensor(step, result);
}

bool rule_loss_saving(Step *step)
{
    give_extra(step, 1, step->self->dtype, NULL, 0);
    return rule_loss(step);
}

/* A mean and a reciprocal deviation for each stretch that is normalised. */
bool rule_normalize_saving(Step *step)
{
    if (!rule_normalize(step))
        return false;
    const Tensor *self = step->self;
    Shape shape = shape_of(self);
    if (step_has(step, "num_groups")) {
        shape = (Shape){2, {self->sizes[0], step_size(step, "num_groups", size_of(1))}};
    } else if (!step_has(step, "normalized_shape")) {
        shape = (Shape){1, {step_int(step, "training", false) ? self->sizes[1] : size_of(0)}};
        give_extra(step, 3, DTYPE_BYTE, (Size[]){size_of(0)}, 1);
        step->results[4] = datum_int(0);
    } else {
        for (int back = step_sizes(step, "normalized_shape").rank; back > 0; back--)
            shape.sizes[shape.rank - back] = size_of(1);
    }
    give_extra(step, 1, self->dtype, shape.sizes, shape.rank);
    give_extra(step, 2, self->dtype, shape.sizes, shape.rank);
    return true;
}
