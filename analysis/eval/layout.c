#include "analysis/eval/layout.h"

static bool has_sizes_of(const Tensor *tensor, const Tensor *other)
{
    for (int d = 0; tensor->rank == other->rank && d < tensor->rank; d++) {
        if (tensor->sizes[d].value != other->sizes[d].value)
            return false;
    }
    return tensor->rank == other->rank;
}

static bool has_strides_of(const Tensor *tensor, const Tensor *other)
{
    for (int d = 0; d < tensor->rank; d++) {
        if (!size_eq(tensor->strides[d], other->strides[d]))
            return false;
    }
    return true;
}

/* The operand's stride along a dimension of the result: zero where it is broadcast. Broadcasting
 * has already asked whether the sizes are 1. */
static Size broadcast_stride(const Tensor *operand, const Tensor *result, int dim)
{
    int own = dim - (result->rank - operand->rank);
    return own < 0 || operand->sizes[own].value != result->sizes[dim].value ? size_of(0)
                                                                            : operand->strides[own];
}

/* Positive if dimension `a` belongs outside `b`. The first operand with an opinion decides. */
static int compare_dimensions(const Tensor *result, const Tensor *const *operands, int count, int a,
                              int b)
{
    for (int i = 0; i < count; i++) {
        Size of_a = broadcast_stride(operands[i], result, a);
        Size of_b = broadcast_stride(operands[i], result, b);
        if (size_is(of_a, 0) || size_is(of_b, 0))
            continue;
        if (size_lt(of_a, of_b))
            return -1;
        if (size_lt(of_b, of_a) || size_lt(result->sizes[b], result->sizes[a]))
            return 1;
    }
    return 0;
}

/* An insertion sort in which a pair without an opinion is looked past, as PyTorch's is. */
static void order_like(Tensor *result, const Tensor *const *operands, int count)
{
    int order[RANK_LIMIT];
    for (int i = 0; i < result->rank; i++)
        order[i] = result->rank - 1 - i;
    for (int i = 1; i < result->rank; i++) {
        for (int moving = i, other = i - 1; other >= 0; other--) {
            int verdict = compare_dimensions(result, operands, count, order[other], order[moving]);
            if (verdict < 0)
                break;
            if (verdict > 0) {
                int dim = order[other];
                order[other] = order[moving];
                order[moving] = dim;
                moving = other;
            }
        }
    }
    tensor_set_layout(result, order);
}

/* Operands of one shape and one dense layout pass it on without a sort. That shows in the strides
 * of dimensions of size 1. */
static bool take_shared_layout(Tensor *result, const Tensor *const *operands, int count)
{
    bool channels_last = result->rank == 4, dense = true;
    for (int i = 0; i < count; i++) {
        channels_last = channels_last && tensor_is_channels_last(operands[i]);
        dense = dense && tensor_is_dense(operands[i]) && has_strides_of(operands[i], operands[0]);
    }
    if (channels_last)
        tensor_set_channels_last(result);
    else if (dense)
        memcpy(result->strides, operands[0]->strides, sizeof(Size) * (size_t)result->rank);
    return channels_last || dense;
}

void layout_elementwise(Tensor *result, const Tensor *const *operands, int count)
{
    if (result->rank <= 1 && (result->rank == 0 || size_lt(size_of(1), result->sizes[0])))
        return;
    bool contiguous = true, alike = true, has_one = false;
    for (int i = 0; i < count; i++) {
        contiguous = contiguous && tensor_is_contiguous(operands[i]);
        alike = alike && has_sizes_of(operands[i], result);
    }
    for (int d = 0; d < result->rank; d++)
        has_one |= size_is(result->sizes[d], 1) || result->sizes[d].value == 0;
    if (contiguous && (alike || !has_one))
        return;
    if (!alike || !has_one || !take_shared_layout(result, operands, count))
        order_like(result, operands, count);
}

void layout_like_part(Tensor *result, const Tensor *whole)
{
    Tensor part = *whole;
    part.sizes = result->sizes;
    layout_elementwise(result, (const Tensor *[]){&part}, 1);
}

void layout_preserve(Tensor *result, const Tensor *model)
{
    if (tensor_is_dense(model))
        memcpy(result->strides, model->strides, sizeof(Size) * (size_t)result->rank);
    else
        order_like(result, &model, 1);
}

bool layout_suggests_channels_last(const Tensor *tensor)
{
    int rank = tensor->rank;
    if ((rank != 4 && rank != 5) || size_is(tensor->strides[1], 0))
        return false;
    Size least = size_of(0);
    for (int i = 0; i < rank; i++) {
        int d = i == 0 ? 1 : i == rank - 1 ? 0 : rank - i;
        if (size_is(tensor->sizes[d], 0) || size_lt(tensor->strides[d], least))
            return false;
        /* N111 could be either, and counts as contiguous. */
        if (d == 0 && size_eq(least, tensor->strides[1]))
            return false;
        least = size_mul(tensor->strides[d], tensor->sizes[d]);
    }
    return true;
}

void layout_suggest(Tensor *result, const Tensor *model)
{
    if (layout_suggests_channels_last(model))
        tensor_set_channels_last(result);
}

void layout_as_listed(Tensor *result, const Tensor *self, ResultStrides strides)
{
    if (strides == STRIDES_PRESERVED && has_sizes_of(result, self))
        layout_preserve(result, self);
    else if (strides == STRIDES_SUGGESTED)
        layout_suggest(result, self);
}
