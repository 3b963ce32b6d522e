/* Convolutions, pools, normalisations and recurrent layers. */
#include <math.h>

#include "analysis/eval/layout.h"
#include "analysis/eval/view.h"
#include "ir/work.h"

/* One number for each spatial dimension. A single one serves for all. */
static Size spatial(RuleCall *call, const char *name, int index, Size otherwise)
{
    Shape sizes = call_sizes(call, name);
    return sizes.rank == 0 ? otherwise : sizes.sizes[MIN(index, sizes.rank - 1)];
}

/* One of a window's numbers. They are multiplied by each other, so each must fit in 32 bits. */
static Size window_measure(RuleCall *call, const char *name, int index, Size otherwise)
{
    Size measure = spatial(call, name, index, otherwise);
    if (measure.value < INT32_MIN || measure.value > INT32_MAX)
        call_refuse(call, "its %s does not fit in 32 bits", name);
    return measure;
}

/* How far a window reaches, less one. */
static Size window_span(RuleCall *call, Size kernel, int index)
{
    return size_mul(window_measure(call, "dilation", index, size_of(1)),
                    size_sub(kernel, size_of(1)));
}

static Size count_windows(RuleCall *call, Size size, Size span, Size padding, Size stride)
{
    Size room = size_sub(size_add(size, size_add(padding, padding)), size_add(span, size_of(1)));
    bool rounds_up = call_int(call, "ceil_mode", false);
    Size last = (rounds_up ? size_ceil_div : size_floor_div)(room, stride);
    /* Only a failure leaves a guard, which tells an export what to leave out. */
    if (stride.value <= 0 || (last.value < 0 && size_lt(last, size_of(0))))
        call_refuse(call, "the window does not fit in the input");
    /* The last window may not start in the padding. */
    if (rounds_up && size_le(size_add(size, padding), size_mul(last, stride)))
        return last;
    return size_add(last, size_of(1));
}

static Size convolved_size(RuleCall *call, Size size, Size kernel, int index)
{
    Datum mode = call_argument(call, "padding");
    Size span = window_span(call, kernel, index);
    if (mode.kind == DATUM_STRING && strcmp(mode.text, "same") == 0)
        return size;
    Size padding =
        mode.kind == DATUM_STRING ? size_of(0) : window_measure(call, "padding", index, size_of(0));
    Size stride = window_measure(call, "stride", index, size_of(1));
    if (!call_int(call, "transposed", false))
        return count_windows(call, size, span, padding, stride);
    Size extra = size_add(window_measure(call, "output_padding", index, size_of(0)), size_of(1));
    return size_add(
        size_sub(size_mul(size_sub(size, size_of(1)), stride), size_add(padding, padding)),
        size_add(span, extra));
}

bool rule_convolution(RuleCall *call)
{
    const Tensor *self = call->self, *weight = call_tensor_argument(call, "weight");
    int dimensions = weight->rank - 2, channel = self->rank - dimensions - 1;
    if (dimensions < 1 || channel < 0 || channel > 1)
        return call_refuse(call, "the ranks of the input and the weight do not fit");
    bool transposed = call_int(call, "transposed", false);
    Size grouped = size_mul(weight->sizes[1], call_size(call, "groups", size_of(1)));
    if (!call_match(call, self->sizes[channel], transposed ? weight->sizes[0] : grouped,
                    "numbers of input channels"))
        return false;
    Shape shape = shape_of(self);
    shape.sizes[channel] = transposed ? grouped : weight->sizes[0];
    for (int i = 0; i < dimensions; i++)
        shape.sizes[channel + 1 + i] =
            convolved_size(call, self->sizes[channel + 1 + i], weight->sizes[2 + i], i);
    Tensor *result = call_tensor(call, self->dtype, shape.sizes, shape.rank);
    if (channel == 1 &&
        (layout_suggests_channels_last(self) || layout_suggests_channels_last(weight)))
        tensor_set_channels_last(result);
    return call_return_tensor(call, result);
}

static int spatial_rank(RuleCall *call)
{
    int rank = call->self->rank, count = overload_spatial_rank(call->overload, rank);
    if (!call->overload->row->rank && call_takes(call, "kernel_size"))
        count = call_sizes(call, "kernel_size").rank;
    if (count >= 1 && rank > count && rank <= count + 2)
        return count;
    call_refuse(call, "the input has the wrong number of dimensions");
    return 0;
}

static bool return_resized(RuleCall *call, const Shape *shape, int dimensions)
{
    Tensor *result = call_tensor(call, call->self->dtype, shape->sizes, shape->rank);
    if (shape->rank == dimensions + 2)
        layout_suggest(result, call->self);
    /* A 1-D average is a 2-D one over a single row. */
    if (shape->rank == 3 && dimensions == 1 && call->overload->row->reference == REF_AVERAGE_POOL &&
        layout_suggests_channels_last(view_unsqueeze(call->arena, call->self, 2)))
        tensor_set_channels_last(result);
    return call_return_each(call, result);
}

bool rule_pool(RuleCall *call)
{
    Shape shape = shape_of(call->self);
    int dimensions = spatial_rank(call);
    for (int i = 0; i < dimensions; i++) {
        Size kernel = window_measure(call, "kernel_size", i, size_of(0));
        Size *size = &shape.sizes[shape.rank - dimensions + i];
        Size padding = window_measure(call, "padding", i, size_of(0));
        if (padding.value > kernel.value / 2)
            return call_refuse(call, "its padding is more than half of the kernel's size");
        *size = count_windows(call, *size, window_span(call, kernel, i), padding,
                              window_measure(call, "stride", i, kernel));
    }
    return return_resized(call, &shape, dimensions);
}

/* im2col makes a column of each window, and col2im puts the columns back. */
bool rule_patches(RuleCall *call)
{
    const Tensor *self = call->self;
    bool folds = call_has(call, "output_size");
    int channel = self->rank - (folds ? 2 : 3);
    if (channel < 0 || channel > 1)
        return call_refuse(call, "the input has the wrong number of dimensions");
    Shape shape = {channel + 1, {self->sizes[0], self->sizes[1]}};
    Size columns = size_of(1);
    for (int i = 0; i < 2; i++) {
        Size kernel = window_measure(call, "kernel_size", i, size_of(1));
        shape.sizes[channel] = (folds ? size_floor_div : size_scale)(shape.sizes[channel], kernel);
        if (folds)
            shape_push(&shape, spatial(call, "output_size", i, size_of(1)));
        else
            columns =
                size_scale(columns, convolved_size(call, self->sizes[channel + 1 + i], kernel, i));
    }
    if (!folds)
        shape_push(&shape, columns);
    return call_return_tensor(call, call_tensor(call, self->dtype, shape.sizes, shape.rank));
}

static Size scaled_size(RuleCall *call, Size size, int index)
{
    Datum scale =
        call_argument(call, call_takes(call, "scale_factor") ? "scale_factor" : "scale_factors");
    if (datum_has_items(scale) && index < scale.list->count)
        scale = scale.list->items[index];
    double factor = datum_is_number(scale) ? datum_real(scale) : NAN;
    if (!(factor > 0 && factor * (double)MAX(size.value, 1) < 0x1p62)) {
        call_give_up(call);
        return size;
    }
    return factor == floor(factor) ? size_scale(size, size_of((int64_t)factor))
                                   : size_of((int64_t)((double)size_fix(size) * factor));
}

bool rule_resize(RuleCall *call)
{
    Shape shape = shape_of(call->self);
    int dimensions = spatial_rank(call);
    for (int i = 0; i < dimensions; i++) {
        Size *size = &shape.sizes[shape.rank - dimensions + i];
        const char *wanted = call_name_at(call, 1);
        *size =
            call_has(call, wanted) ? spatial(call, wanted, i, *size) : scaled_size(call, *size, i);
    }
    return return_resized(call, &shape, dimensions);
}

bool rule_normalize(RuleCall *call)
{
    const Tensor *self = call->self, *weight = call_tensor_argument(call, "weight");
    Shape normalized = call_sizes(call, "normalized_shape");
    Tensor *result = call_tensor(call, self->dtype, self->sizes, self->rank);
    if (self->rank < (normalized.rank ? normalized.rank : 2))
        return call_refuse(call, "the input has too few dimensions");
    for (int back = 1; back <= normalized.rank; back++) {
        if (!call_match(call, self->sizes[self->rank - back],
                        normalized.sizes[normalized.rank - back], "normalised sizes"))
            return false;
    }
    if (!call_int(call, "centres", true))
        layout_suggest(result, self);
    if (normalized.rank)
        return call_return_tensor(call, result);

    if (weight && !weight->guessed &&
        !call_match(call, self->sizes[1], tensor_numel(weight), "numbers of channels"))
        return false;
    bool is_batch = call_int(call, "spans_batch", false);
    if (is_batch && tensor_is_contiguous(self))
        return call_return_tensor(call, result);
    if (is_batch && tensor_is_channels_last(self))
        tensor_set_channels_last(result);
    else if (is_batch || device_is_cpu(self->device))
        layout_suggest(result, self);
    return call_return_tensor(call, result);
}

bool rule_shuffle(RuleCall *call)
{
    Shape shape = shape_of(call->self);
    bool grows = call_has(call, "upscale_factor");
    Size factor = call_size(call, grows ? "upscale_factor" : "downscale_factor", size_of(1));
    if (shape.rank < 3 || factor.value <= 0)
        return call_refuse(call, "it needs 3 dimensions and a positive factor");
    for (int back = 1; back <= 3; back++) {
        Size *size = &shape.sizes[shape.rank - back];
        Size by = back == 3 ? size_scale(factor, factor) : factor;
        bool divides = grows == (back == 3);
        if (divides && !size_is(size_mod(*size, by), 0))
            return call_refuse(call, "the factor does not divide its sizes");
        *size = divides ? size_floor_div(*size, by) : size_scale(*size, by);
    }
    return return_resized(call, &shape, 2);
}

bool rule_grid_sample(RuleCall *call)
{
    const Tensor *self = call->self, *grid = call_tensor_argument(call, "grid");
    if (self->rank < 4 || grid->rank != self->rank)
        return call_refuse(call, "both need 4 dimensions, or both 5");
    Shape shape = {2, {self->sizes[0], self->sizes[1]}};
    shape_extend(&shape, grid->sizes + 1, grid->rank - 2);
    return call_return_tensor(call, call_tensor(call, self->dtype, shape.sizes, shape.rank));
}

bool rule_cell(RuleCall *call)
{
    const DatumList *states = call_tensor_argument(call, "hx") ? NULL : call_tensors(call, "hx");
    const Tensor *state = states ? states->items[0].tensor : call_tensor_argument(call, "hx");
    return state &&
           call_return_each(call, call_tensor(call, state->dtype, state->sizes, state->rank));
}

/* The final states are like the first, so the weights need not be known. */
bool rule_recurrent(RuleCall *call)
{
    const Tensor *self = call->self;
    const DatumList lone = {call->evaluator->arguments + 1, 1};
    const DatumList *states = call_tensor_argument(call, "hx") ? &lone : call_tensors(call, "hx");
    if (!states || states->count != call->overload->result_count - 1)
        return call_give_up(call);
    for (int i = 0; i < states->count; i++) {
        const Tensor *state = states->items[i].tensor;
        if (self->rank != 3 || state->rank != 3)
            return call_refuse(call, "the input and the states need 3 dimensions");
        call->results[1 + i] = datum_tensor(call_tensor(call, self->dtype, state->sizes, 3));
    }
    Shape shape = shape_of(self);
    shape.sizes[2] = size_mul(states->items[0].tensor->sizes[2],
                              size_of(call_int(call, "bidirectional", false) ? 2 : 1));
    Tensor *output = call_tensor(call, self->dtype, shape.sizes, 3);
    if (call_int(call, "batch_first", false))
        tensor_set_layout(output, (const int[]){2, 0, 1});
    return call_return_tensor(call, output);
}
