#include "codegen/runtime/lanes.h"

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
    cursor_start(&lanes->cursor, &lanes->view, &lanes->view);
}

void lanes_skip(Lanes *lanes)
{
    for (int64_t i = 0; i < lanes->length; i++)
        cursor_advance(&lanes->cursor);
}

uint64_t lanes_dims(Datum dims, int rank)
{
    if (dims.kind == DATUM_INT) {
        int64_t dim = dims.integer.value + (dims.integer.value < 0 ? rank : 0);
        return dim >= 0 && dim < rank ? UINT64_C(1) << dim : 0;
    }
    uint64_t bits = 0;
    for (int i = 0; datum_has_items(dims) && i < dims.list->count; i++)
        bits |= lanes_dims(dims.list->items[i], rank);
    return bits;
}

uint64_t lanes_of_call(const Evaluator *evaluator)
{
    return lanes_dims(eval_argument(evaluator, "dim"), evaluator->arguments[0].tensor->rank);
}

uint64_t lanes_reduced(const Evaluator *evaluator)
{
    uint64_t dims = lanes_of_call(evaluator);
    /* any and all take an empty list at its word. */
    bool literal = evaluator->overload->row->promotion == PROMOTE_BOOL &&
                   datum_has_items(eval_argument(evaluator, "dim"));
    return dims || literal ? dims : UINT64_MAX;
}
