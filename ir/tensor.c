/* A tensor's shape and layout. The questions are asked in the order that PyTorch asks them,
 * because over symbols each one can become a guard. */
#include "ir/datum.h"

Tensor *tensor_new_view(Arena *arena, const Tensor *base, int rank)
{
    Tensor *view = arena_copy(arena, base, sizeof *base);
    view->rank = rank;
    view->sizes = ARENA_NEW(arena, Size, 2 * rank);
    view->strides = view->sizes + rank;
    view->elements = NULL;
    view->wrapped = false;
    return view;
}

/* An empty dimension leaves the strides outside it as a dimension of one would. */
static Size stride_outside(const Tensor *tensor, int dimension)
{
    Size size = tensor->sizes[dimension];
    return size.value > 0 ? size_mul(tensor->strides[dimension], size) : tensor->strides[dimension];
}

Tensor *tensor_new(Arena *arena, Dtype dtype, int rank, const Size *sizes)
{
    Tensor model = {.dtype = dtype, .device = DEVICE_CPU, .storage = ARENA_NEW(arena, Storage, 1)};
    Tensor *tensor = tensor_new_view(arena, &model, rank);
    for (int d = rank - 1; d >= 0; d--) {
        tensor->sizes[d] = sizes[d];
        tensor->strides[d] = d == rank - 1 ? size_of(1) : stride_outside(tensor, d + 1);
    }
    return tensor;
}

Tensor *tensor_new_like(Arena *arena, const Tensor *model)
{
    Tensor *tensor = tensor_new(arena, model->dtype, model->rank, model->sizes);
    for (int d = 0; d < model->rank; d++)
        tensor->strides[d] = model->strides[d];
    tensor->device = model->device;
    return tensor;
}

Tensor *tensor_from_type(Arena *arena, const TensorType *type)
{
    Size sizes[RANK_LIMIT] = {0};
    for (int d = 0; d < type->rank; d++)
        sizes[d] = size_of(type->sizes[d]);
    Tensor *tensor = tensor_new(arena, type->dtype ? type->dtype : DTYPE_FLOAT, type->rank, sizes);
    for (int d = 0; type->strides && d < type->rank; d++) {
        if (type->strides[d] >= 0)
            tensor->strides[d] = size_of(type->strides[d]);
    }
    tensor->device = type->device ? device_resolve(type->device) : DEVICE_CPU;
    tensor->requires_grad = type->requires_grad == YES;
    return tensor;
}

static const Type *spell_type(Context *context, const Tensor *tensor)
{
    int64_t sizes[RANK_LIMIT], strides[RANK_LIMIT];
    for (int d = 0; d < tensor->rank; d++) {
        sizes[d] = tensor->sizes[d].value;
        strides[d] = tensor->strides[d].value;
    }
    return type_tensor(context,
                       &(TensorType){tensor->dtype, tensor->rank, sizes, strides,
                                     tristate(tensor->requires_grad), tensor->device, false});
}

const Type *tensor_type(Context *context, const Tensor *tensor)
{
    enum { DEVICE_WORDS = 2, HEADER_WORDS = DEVICE_WORDS + 1 };
    int64_t key[HEADER_WORDS + 2 * RANK_LIMIT];
    if (strlen(tensor->device) >= DEVICE_WORDS * sizeof *key)
        return spell_type(context, tensor);
    strncpy((char *)key, tensor->device, DEVICE_WORDS * sizeof *key);
    key[DEVICE_WORDS] = tensor->dtype * 2 + tensor->requires_grad;
    int count = HEADER_WORDS;
    for (int d = 0; d < tensor->rank; d++) {
        key[count++] = tensor->sizes[d].value;
        key[count++] = tensor->strides[d].value;
    }
    MapEntry *known = map_insert(&context->shapes, key, sizeof *key * (size_t)count);
    return known->pointer ? known->pointer : (known->pointer = spell_type(context, tensor));
}

Size tensor_numel(const Tensor *tensor)
{
    Size count = size_of(1);
    for (int d = 0; d < tensor->rank; d++)
        count = size_mul(count, tensor->sizes[d]);
    return count;
}

size_t tensor_span(const Tensor *tensor)
{
    if (tensor_numel(tensor).value == 0)
        return 0;
    int64_t span = tensor->offset.value + 1, reach;
    for (int d = 0; d < tensor->rank; d++) {
        if (__builtin_mul_overflow(tensor->sizes[d].value - 1, tensor->strides[d].value, &reach) ||
            __builtin_add_overflow(span, reach, &span))
            return SIZE_MAX;
    }
    return __builtin_mul_overflow(span, dtype_size(tensor->dtype), &span) ? SIZE_MAX : (size_t)span;
}

Size tensor_open_span(const Tensor *tensor)
{
    Size span = size_add(tensor->offset, size_of(1));
    for (int d = 0; d < tensor->rank; d++) {
        if (size_is(tensor->sizes[d], 0))
            return size_of(0);
        span = size_add(span, size_mul(size_sub(tensor->sizes[d], size_of(1)), tensor->strides[d]));
    }
    return size_mul(span, size_of(dtype_size(tensor->dtype)));
}

bool tensor_same_sizes(const Tensor *a, const Tensor *b)
{
    bool same = a->rank == b->rank;
    for (int d = 0; same && d < a->rank; d++)
        same = size_eq(a->sizes[d], b->sizes[d]);
    return same;
}

/* Whether the last element's offset can be counted in bytes. A slice by any step may leave a lone
 * element, whose stride is never taken. */
static bool strides_are_sane(const Tensor *tensor)
{
    int64_t reach = 0, step;
    for (int d = 0; d < tensor->rank; d++) {
        int64_t size = tensor->sizes[d].value;
        if (size > 1 && (__builtin_mul_overflow(size, tensor->strides[d].value, &step) ||
                         __builtin_add_overflow(reach, step, &reach)))
            return false;
    }
    return !__builtin_mul_overflow(reach, dtype_size(tensor->dtype), &reach);
}

bool tensor_is_sane(const Tensor *tensor)
{
    int64_t bytes = 2 * (int64_t)dtype_size(tensor->dtype);
    for (int d = 0; d < tensor->rank; d++) {
        int64_t size = tensor->sizes[d].value;
        if (size < 0 || tensor->strides[d].value < 0 ||
            __builtin_mul_overflow(bytes, MAX(size, 1), &bytes))
            return false;
    }
    return strides_are_sane(tensor);
}

static bool is_dense_in_order(const Tensor *tensor, const int *order)
{
    Size expected = size_of(1);
    for (int i = 0; i < tensor->rank; i++) {
        if (size_is(tensor->sizes[order[i]], 1))
            continue;
        if (!size_eq(tensor->strides[order[i]], expected))
            return false;
        expected = size_mul(expected, tensor->sizes[order[i]]);
    }
    return true;
}

bool tensor_is_contiguous(const Tensor *tensor)
{
    int order[RANK_LIMIT];
    for (int i = 0; i < tensor->rank; i++)
        order[i] = tensor->rank - 1 - i;
    return size_lt(tensor_numel(tensor), size_of(2)) || is_dense_in_order(tensor, order);
}

static void channels_last_order(int rank, int *order)
{
    for (int i = 0; i < rank; i++)
        order[i] = i == 0 ? 1 : i == rank - 1 ? 0 : rank - i;
}

bool tensor_is_channels_last(const Tensor *tensor)
{
    int order[RANK_LIMIT];
    channels_last_order(tensor->rank, order);
    return (tensor->rank == 4 || tensor->rank == 5) && is_dense_in_order(tensor, order);
}

bool tensor_is_dense(const Tensor *tensor)
{
    int order[RANK_LIMIT];
    for (int d = 0; d < tensor->rank; d++) {
        int i = d;
        for (; i > 0 && tensor->strides[order[i - 1]].value > tensor->strides[d].value; i--)
            order[i] = order[i - 1];
        order[i] = d;
    }
    return tensor_numel(tensor).value == 0 || is_dense_in_order(tensor, order);
}

void tensor_set_layout(Tensor *tensor, const int *order)
{
    for (int i = 0; i < tensor->rank; i++)
        tensor->strides[order[i]] = i == 0 ? size_of(1) : stride_outside(tensor, order[i - 1]);
}

void tensor_set_channels_last(Tensor *tensor)
{
    int order[RANK_LIMIT];
    channels_last_order(tensor->rank, order);
    if (tensor->rank >= 3)
        tensor_set_layout(tensor, order);
}
