/* The strides that PyTorch gives a new tensor. Each function lays out a result that is still
 * contiguous. */
#pragma once

#include "ir/operator.h"

/* PyTorch's numbers for them. */
typedef enum {
    FORMAT_CONTIGUOUS,
    FORMAT_PRESERVE,
    FORMAT_CHANNELS_LAST,
    FORMAT_CHANNELS_LAST_3D
} MemoryFormat;

/* As TensorIterator does, after operands that broadcast to the result. */
void layout_elementwise(Tensor *result, const Tensor *const *operands, int count);
/* The same for an operator on parts of `whole` that have the result's sizes. */
void layout_like_part(Tensor *result, const Tensor *whole);
/* torch.preserve_format, after a tensor of the same sizes. */
void layout_preserve(Tensor *result, const Tensor *model);
/* Whether its strides are in channels-last order, gaps or not: suggest_memory_format. */
bool layout_suggests_channels_last(const Tensor *tensor);
/* Channels last if the model, which has the same rank, suggests it. */
void layout_suggest(Tensor *result, const Tensor *model);
/* What a row of the table asks for. */
void layout_as_listed(Tensor *result, const Tensor *self, ResultStrides strides);
/* For `view`, whose sizes hold as many elements as the base's. False if they allow no view. The
 * base must have dimensions and elements. */
bool layout_as_view(const Tensor *base, Tensor *view);
