#include "analysis/fusion/nnc_heavy.h"

typedef enum { CONTIGUOUS, CHANNELS_LAST } Layout;

/* NNC compares every stride, even that of a dimension of size 1. */
static bool has_layout(const Graph *graph, ValueId value, Layout layout)
{
    static const int channels_last[] = {1, 3, 2, 0};
    if (!value || !type_is_complete(value_type(graph, value)))
        return false;
    const TensorType *tensor = &value_type(graph, value)->tensor;
    double stride = 1;
    for (int i = 0; i < tensor->rank; i++) {
        int d = layout == CHANNELS_LAST ? channels_last[i] : tensor->rank - 1 - i;
        if ((double)tensor->strides[d] != stride)
            return false;
        stride *= (double)tensor->sizes[d];
    }
    return true;
}

/* The number that a constant int[2] holds twice, or -1. */
static int64_t equal_pair(const Graph *graph, ValueId value)
{
    Datum pair = value_constant(graph, value);
    if (pair.kind != DATUM_LIST || pair.list->count != 2 || pair.list->items[0].kind != DATUM_INT ||
        pair.list->items[1].kind != DATUM_INT)
        return -1;
    int64_t first = pair.list->items[0].integer.value;
    return first == pair.list->items[1].integer.value ? first : -1;
}

bool nnc_takes_convolution(const Graph *graph, NodeId node)
{
    ValueId image = node_input(graph, node, 0), kernel = node_input(graph, node, 1);
    ValueId bias = node_argument(graph, node, "bias");
    const TensorType *input = &value_type(graph, image)->tensor,
                     *weight = &value_type(graph, kernel)->tensor;
    int64_t groups = 0;
    if (input->rank != 4 || weight->rank != 4 || input->dtype != DTYPE_FLOAT ||
        !value_constant_int(graph, node_argument(graph, node, "groups"), &groups) ||
        value_is_number(graph, node_argument(graph, node, "transposed"), 1))
        return false;
    if (has_layout(graph, image, CONTIGUOUS) && has_layout(graph, kernel, CONTIGUOUS) &&
        has_layout(graph, bias, CONTIGUOUS) && groups == input->sizes[1] &&
        groups == weight->sizes[0] && weight->sizes[2] == 3 && weight->sizes[3] == 3 &&
        equal_pair(graph, node_argument(graph, node, "stride")) > 0 &&
        equal_pair(graph, node_argument(graph, node, "padding")) >= 0 &&
        equal_pair(graph, node_argument(graph, node, "dilation")) == 1)
        return true;
    double elements = (double)input->sizes[1] * (double)input->sizes[2] * (double)input->sizes[3];
    return value_is_constant(graph, kernel) && value_is_constant(graph, bias) &&
           has_layout(graph, image, CHANNELS_LAST) && has_layout(graph, kernel, CHANNELS_LAST) &&
           (groups > 1 || (weight->sizes[2] > 3 && weight->sizes[3] > 3) || input->sizes[0] > 1 ||
            elements > 20480);
}

bool nnc_takes_product(const Graph *graph, NodeId node)
{
    FOR_EACH_INPUT (input, graph, node) {
        if (value_type(graph, input)->tensor.rank != 2 || !has_layout(graph, input, CONTIGUOUS))
            return false;
    }
    return true;
}
