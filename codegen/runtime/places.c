#include "codegen/runtime/places.h"

#include <inttypes.h>

#include "codegen/runtime/data.h"
#include "codegen/runtime/fillers.h"

int64_t place_offset(const Tensor *tensor, const int64_t *place)
{
    int64_t at = tensor->offset.value;
    for (int d = 0; d < tensor->rank; d++)
        at += place[d] * tensor->strides[d].value;
    return at;
}

Datum place_load(const Tensor *tensor, const int64_t *place)
{
    return element_load(tensor->dtype, tensor->storage->bytes, place_offset(tensor, place));
}

int64_t place_extent(const Tensor *tensor, int dim)
{
    return tensor->rank ? tensor->sizes[dim].value : 1;
}

int64_t place_wrap(int64_t index, int64_t size)
{
    return (index % size + size) % size;
}

void place_unravel(const Tensor *tensor, int64_t flat, int64_t *place)
{
    for (int d = tensor->rank - 1; d >= 0; d--) {
        place[d] = flat % place_extent(tensor, d);
        flat /= place_extent(tensor, d);
    }
}

bool place_check_indices(const Evaluator *evaluator, const Tensor *index, int64_t lowest,
                         int64_t size)
{
    if (tensor_numel(index).value && index->dtype != DTYPE_LONG && index->dtype != DTYPE_INT)
        return filler_fail(evaluator, "its indices must be Long or Int");
    Cursor reader;
    cursor_start(&reader, index, index);
    for (int64_t left = tensor_numel(index).value; left > 0; left--) {
        int64_t number = cursor_read(&reader).integer.value;
        if (number < lowest || number >= size)
            return filler_fail(evaluator, context_printf(evaluator->graph->context,
                                                         "index %" PRId64
                                                         " is out of range for a size of %" PRId64,
                                                         number, size));
    }
    return true;
}
