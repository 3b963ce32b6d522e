/* The gradients of convolutions, pools, pads and upsamplings. */
#include "analysis/eval/layout.h"
#include "analysis/eval/rule_call.h"

/* Whether a window's option, if it has that one, is at least `least` in every dimension. */
static bool has_option(RuleCall *call, const char *name, int64_t least)
{
    Shape option = call_sizes(call, name);
    for (int i = 0; i < option.rank; i++) {
        if (option.sizes[i].value < least || option.sizes[i].value > INT32_MAX)
            return call_refuse(call, "its %s is out of range", name);
    }
    return true;
}

static bool has_window(RuleCall *call)
{
    return has_option(call, "kernel_size", 1) && has_option(call, "stride", 1) &&
           has_option(call, "dilation", 1) && has_option(call, "padding", 0);
}

static bool weight_gradient(RuleCall *call)
{
    const Tensor *gradient = call->self, *input = call_tensor_argument(call, "input");
    const Tensor *like = call_tensor_argument(call, "like");
    Size groups = call_size(call, "groups", size_of(1));
    if (like->rank < 3 || like->rank > 5 || input->rank != like->rank ||
        gradient->rank != like->rank)
        return call_refuse(call, "the ranks of the gradient, the input and the weight do not fit");
    if (groups.value < 1 || !size_divides(groups, like->sizes[0]) ||
        input->dtype != gradient->dtype)
        return call_refuse(call, "its groups or its dtypes do not fit");
    if (!has_window(call) ||
        !call_match(call, gradient->sizes[0], input->sizes[0], "batch sizes") ||
        !call_match(call, gradient->sizes[1], like->sizes[0], "numbers of output channels") ||
        !call_match(call, input->sizes[1], size_scale(like->sizes[1], groups),
                    "numbers of input channels"))
        return false;
    Tensor *result = call_tensor(call, gradient->dtype, like->sizes, like->rank);
    layout_preserve(result, like);
    return call_return_tensor(call, result);
}

bool rule_convolution_gradients(RuleCall *call)
{
    if (call_takes(call, "like"))
        return weight_gradient(call);
    const Tensor *input = call_tensor_argument(call, "input");
    const Tensor *weight = call_tensor_argument(call, "weight");
    Shape wanted = call_sizes(call, "output_mask");
    if (wanted.rank != 3 || call->self->rank < 3)
        return call_refuse(call, "it needs three flags, and a batch of images");
    bool channels_last =
        layout_suggests_channels_last(input) || layout_suggests_channels_last(weight);
    Shape shapes[] = {shape_of(input), shape_of(weight), {1, {call->self->sizes[1]}}};
    for (int i = 0; i < 3; i++) {
        Tensor *gradient = call_tensor(call, call->self->dtype, shapes[i].sizes, shapes[i].rank);
        if (channels_last && gradient->rank >= 4)
            tensor_set_channels_last(gradient);
        call->results[i] = size_fix(wanted.sizes[i]) ? datum_tensor(gradient) : datum_none();
    }
    return true;
}

bool rule_input_gradient(RuleCall *call)
{
    const Tensor *given = call->self, *input = call_tensor_argument(call, "self");
    const Tensor *indices = call_tensor_argument(call, "indices");
    Shape shape = input ? shape_of(input) : call_sizes(call, "input_size");
    int batch_rank = shape.rank - call->overload->row->rank;
    if (shape.rank != given->rank || batch_rank < 1 || batch_rank > 2)
        return call_refuse(call, "the ranks of the gradient and the input do not fit");
    for (int d = 0; d < shape.rank; d++) {
        if (d < batch_rank &&
            !call_match(call, given->sizes[d], shape.sizes[d], "batches or channels"))
            return false;
        if (d >= batch_rank &&
            !(size_exceeds(shape.sizes[d], 0) && size_exceeds(given->sizes[d], 0)))
            return call_refuse(call, "an image is empty");
    }
    if (indices && (indices->dtype != DTYPE_LONG || !tensor_same_sizes(indices, given)))
        return call_refuse(call, "it needs a Long index for each element of the gradient");
    if (call_takes(call, "kernel_size") && !has_window(call))
        return false;
    Tensor *gradient = call_tensor(call, given->dtype, shape.sizes, shape.rank);
    if (batch_rank == 2 && call->overload->row->strides != STRIDES_CONTIGUOUS)
        layout_suggest(gradient, input ? input : given);
    return call_return_tensor(call, gradient);
}
