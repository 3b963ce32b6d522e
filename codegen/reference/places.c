#include "codegen/reference/places.h"

#include <inttypes.h>

#include "codegen/reference/data.h"
#include "codegen/reference/kernels.h"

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

int64_t place_ravel(const Tensor *tensor, const int64_t *place)
{
    int64_t flat = 0;
    for (int d = 0; d < tensor->rank; d++)
        flat = flat * tensor->sizes[d].value + place[d];
    return flat;
}

void place_unravel(const Tensor *tensor, int64_t flat, int64_t *place)
{
    for (int d = tensor->rank - 1; d >= 0; d--) {
        place[d] = flat % place_extent(tensor, d);
        flat /= place_extent(tensor, d);
    }
}

const Tensor *place_broadcast(Arena *arena, const Tensor *a, const Tensor *b)
{
    Tensor *both = tensor_new_view(arena, a, MAX(a->rank, b->rank));
    for (int back = 1; back <= both->rank; back++) {
        Size size = back <= a->rank ? a->sizes[a->rank - back] : size_of(1);
        both->sizes[both->rank - back] =
            size.value == 1 && back <= b->rank ? b->sizes[b->rank - back] : size;
    }
    return both;
}

bool place_fits_inside(const Tensor *index, const Tensor *tensor, int exempt)
{
    bool fits = MAX(index->rank, 1) == MAX(tensor->rank, 1);
    for (int d = 0; fits && d < index->rank; d++)
        fits = d == exempt || place_extent(index, d) <= place_extent(tensor, d);
    return fits;
}

bool place_check_index(const Evaluator *evaluator, int64_t index, int64_t lowest, int64_t size)
{
    return (index >= lowest && index < size) ||
           reference_fail(evaluator,
                          context_printf(evaluator->graph->context,
                                         "index %" PRId64 " is out of range for a size of %" PRId64,
                                         index, size));
}

bool place_check_indices(const Evaluator *evaluator, const Tensor *index, int64_t lowest,
                         int64_t size)
{
    if (tensor_numel(index).value && index->dtype != DTYPE_LONG && index->dtype != DTYPE_INT)
        return reference_fail(evaluator, "its indices must be Long or Int");
    Cursor reader = cursor_over(index, index);
    for (int64_t left = tensor_numel(index).value; left > 0; left--) {
        if (!place_check_index(evaluator, cursor_read(&reader).integer.value, lowest, size))
            return false;
    }
    return true;
}
