#include "codegen/reference/lanes.h"

/* Appends the dimensions in `dims` to the view, and returns the product of their sizes. */
static int64_t append_dims(Lanes *lanes, const Tensor *tensor, uint64_t dims)
{
    uint64_t product = 1;
    for (int d = 0; d < tensor->rank; d++) {
        if (!(dims >> d & 1))
            continue;
        lanes->sizes[lanes->view.rank] = tensor->sizes[d];
        lanes->strides[lanes->view.rank++] = tensor->strides[d];
        product *= (uint64_t)tensor->sizes[d].value;
    }
    return (int64_t)product;
}

void lanes_start(Lanes *lanes, const Tensor *tensor, uint64_t dims)
{
    lanes->view = *tensor;
    lanes->view.rank = 0;
    lanes->view.sizes = lanes->sizes;
    lanes->view.strides = lanes->strides;
    lanes->count = append_dims(lanes, tensor, ~dims);
    lanes->length = append_dims(lanes, tensor, dims);
    lanes->cursor = cursor_over(&lanes->view, &lanes->view);
}

void lanes_skip(Lanes *lanes)
{
    for (int64_t i = 0; i < lanes->length; i++)
        cursor_advance(&lanes->cursor);
}

uint64_t lanes_of_call(const Evaluator *evaluator)
{
    return dims_named(eval_argument(evaluator, "dim"), evaluator->arguments[0].tensor->rank);
}

uint64_t lanes_reduced(const Evaluator *evaluator)
{
    return overload_reduced_dims(evaluator->overload, eval_argument(evaluator, "dim"),
                                 evaluator->arguments[0].tensor->rank);
}
