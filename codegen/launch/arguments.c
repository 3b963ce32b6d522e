#include "codegen/launch/arguments.h"

_Static_assert((int)IRSCOPE_TENSOR == (int)DATUM_TENSOR && (int)IRSCOPE_MODULE == (int)DATUM_OBJECT,
               "the kinds are in one order");

enum { DL_BOOL = 6 }; /* DLPack has a name for it since 0.8 */

static const struct {
    Dtype dtype;
    uint8_t code, bits;
} dtypes[] = {{DTYPE_FLOAT, kDLFloat, 32},
              {DTYPE_LONG, kDLInt, 64},
              {DTYPE_BOOL, DL_BOOL, 8},
              {DTYPE_BFLOAT16, kDLBfloat, 16},
              {DTYPE_HALF, kDLFloat, 16},
              {DTYPE_DOUBLE, kDLFloat, 64},
              {DTYPE_INT, kDLInt, 32},
              {DTYPE_SHORT, kDLInt, 16},
              {DTYPE_COMPLEX_FLOAT, kDLComplex, 64},
              {DTYPE_COMPLEX_DOUBLE, kDLComplex, 128},
              {DTYPE_CHAR, kDLInt, 8},
              {DTYPE_BYTE, kDLUInt, 8}};

/* Any other dtype becomes Byte, which will do for an input that nothing reads. */
DLTensor tensor_to_dlpack(Arena *arena, const Tensor *tensor)
{
    int row = 0, rank = tensor->rank;
    while (row < COUNT_OF(dtypes) - 1 && dtypes[row].dtype != tensor->dtype)
        row++;
    int64_t *shape = ARENA_NEW(arena, int64_t, 2 * rank);
    for (int d = 0; d < rank; d++) {
        shape[d] = tensor->sizes[d].value;
        shape[rank + d] = tensor->strides[d].value;
    }
    DLDataType dtype = {dtypes[row].code, dtypes[row].bits, 1};
    return (DLTensor){tensor->storage->bytes,
                      {kDLCPU},
                      rank,
                      dtype,
                      shape,
                      shape + rank,
                      (uint64_t)tensor->offset.value * dtype.bits / 8};
}

static Dtype find_dtype(DLDataType given)
{
    for (int i = 0; given.lanes == 1 && i < COUNT_OF(dtypes); i++) {
        if (dtypes[i].code == given.code && dtypes[i].bits == given.bits)
            return dtypes[i].dtype;
    }
    return DTYPE_UNKNOWN;
}

static const char *find_flaw(const DLTensor *given)
{
    if (given->device.device_type != kDLCPU && given->device.device_type != kDLCUDAHost)
        return "is not in the host's memory";
    if (!find_dtype(given->dtype))
        return "has a dtype that irscope cannot compute with";
    /* The data may start anywhere, as weights in a mapped file do: CPUs load it all the same. */
    if (given->byte_offset % (given->dtype.bits / 8))
        return "is not aligned for its dtype";
    return given->ndim < 0 || given->ndim > RANK_LIMIT ? "has an impossible rank" : NULL;
}

Tensor *tensor_from_dlpack(Arena *arena, const DLTensor *given, Diagnostic *diagnostic)
{
    const char *flaw = find_flaw(given);
    if (flaw) {
        diagnose(diagnostic, "a tensor %s", flaw);
        return NULL;
    }
    Size sizes[RANK_LIMIT];
    for (int d = 0; d < given->ndim; d++)
        sizes[d] = size_of(given->shape[d]);
    Tensor *tensor = tensor_new(arena, find_dtype(given->dtype), given->ndim, sizes);
    for (int d = 0; given->strides && d < given->ndim; d++)
        tensor->strides[d] = size_of(given->strides[d]);
    tensor->offset = size_of((int64_t)(given->byte_offset / (given->dtype.bits / 8)));
    size_t size = tensor_is_sane(tensor) && given->byte_offset < INT64_MAX / 2 ? tensor_span(tensor)
                                                                               : SIZE_MAX;
    /* An empty tensor needs no data, but a storage with no bytes is one that is yet to be made. */
    *tensor->storage = (Storage){size ? given->data : (char *)tensor, size};
    if (size == SIZE_MAX)
        diagnose(diagnostic, "a tensor has a size or a stride that is negative or too large");
    return size == SIZE_MAX ? NULL : tensor;
}

Tensor *tensor_from_anywhere(Arena *arena, const DLTensor *given, HomeGpu gpu,
                             Diagnostic *diagnostic)
{
    if (!gpu.is_open || given->device.device_type != kDLCUDA)
        return tensor_from_dlpack(arena, given, diagnostic);
    if (given->device.device_id != gpu.number) {
        diagnose(diagnostic, "a tensor is on cuda:%d, and the model on cuda:%d",
                 given->device.device_id, gpu.number);
        return NULL;
    }
    DLTensor layout = *given;
    layout.device = (DLDevice){kDLCPU};
    Tensor *tensor = tensor_from_dlpack(arena, &layout, diagnostic);
    if (tensor && gpu.name)
        tensor->device = gpu.name;
    return tensor;
}

static const char *keep_text(Arguments *arguments, const char *text)
{
    return arena_string(&arguments->arena, text, strlen(text));
}

static void describe_tensor(Arguments *arguments, const Tensor *tensor)
{
    char traits[] = {(char)tensor->dtype, (char)tensor->rank, (char)tensor->requires_grad};
    buffer_append(&arguments->kind, traits, sizeof traits);
    buffer_append(&arguments->kind, tensor->device, strlen(tensor->device) + 1);
    for (int d = 0; d < tensor->rank; d++)
        vec_push(&arguments->numbers, tensor->sizes[d].value);
    for (int d = 0; d < tensor->rank; d++)
        vec_push(&arguments->numbers, tensor->strides[d].value);
}

static void describe(Arguments *arguments, Datum datum)
{
    buffer_putc(&arguments->kind, (char)datum.kind);
    if (datum.kind == DATUM_TENSOR) {
        describe_tensor(arguments, datum.tensor);
    } else if (datum.kind == DATUM_INT) {
        vec_push(&arguments->numbers, datum.integer.value);
    } else if (datum_has_items(datum)) {
        buffer_append(&arguments->kind, &datum.list->count, sizeof datum.list->count);
        for (int i = 0; i < datum.list->count; i++)
            describe(arguments, datum.list->items[i]);
    } else {
        datum_spell_key(datum, &arguments->kind);
    }
}

static bool read_value(Arguments *arguments, const IrscopeValue *value, Datum *datum,
                       Diagnostic *diagnostic)
{
    *datum = (Datum){(DatumKind)value->kind};
    if ((unsigned)value->kind > IRSCOPE_MODULE || value->count < 0 ||
        (value->kind == IRSCOPE_DICT && value->count % 2))
        return diagnose(diagnostic, "a value has an impossible kind or count");
    if (value->kind == IRSCOPE_TENSOR) {
        bool is_on_gpu = value->tensor.device.device_type == kDLCUDA;
        Device home = is_on_gpu && arguments->gpu.name ? arguments->gpu.name : DEVICE_CPU;
        datum->tensor =
            tensor_from_anywhere(&arguments->arena, &value->tensor, arguments->gpu, diagnostic);
        if (!datum->tensor)
            return false;
        datum->tensor->requires_grad = value->requires_grad;
        datum->tensor->device = value->device ? keep_text(arguments, value->device) : home;
        vec_push(&arguments->tensors, datum->tensor);
        vec_push(&arguments->are_on_gpu, is_on_gpu);
        arguments->has_gpu_tensors |= is_on_gpu;
    } else if (datum_has_items(*datum)) {
        *datum = datum_new_list(&arguments->arena, datum->kind, value->count);
        for (int i = 0; i < value->count; i++) {
            if (!read_value(arguments, &value->items[i], &datum->list->items[i], diagnostic))
                return false;
        }
    } else if (datum_is_number(*datum)) {
        *datum = value->kind == IRSCOPE_FLOAT  ? datum_float(value->real)
                 : value->kind == IRSCOPE_BOOL ? datum_bool(value->integer)
                                               : datum_int(value->integer);
    } else if (value->kind > IRSCOPE_NONE) {
        datum->text = keep_text(arguments, value->text);
    }
    return true;
}

static int lowest_first(const void *a, const void *b)
{
    const NumberedTensor *left = a, *right = b;
    uintptr_t x = (uintptr_t)left->tensor->storage->bytes;
    uintptr_t y = (uintptr_t)right->tensor->storage->bytes;
    return x != y ? (x > y) - (x < y) : left->number - right->number;
}

/* A kernel that writes to one tensor must know which others see that, so it is part of the guard.
 */
static bool join_storages(Arguments *arguments, Diagnostic *diagnostic)
{
    int count = arguments->tensors.count;
    SlotOffset *places = ARENA_NEW(&arguments->arena, SlotOffset, count);
    arguments->by_address.count = 0;
    for (int i = 0; i < count; i++)
        vec_push(&arguments->by_address, (NumberedTensor){arguments->tensors.items[i], i});
    vec_sort(&arguments->by_address, lowest_first);
    const NumberedTensor *lowest = arguments->by_address.items;
    FOR_EACH (each, &arguments->by_address) {
        Tensor *tensor = each->tensor;
        Storage *shared = lowest->tensor->storage, *own = tensor->storage;
        size_t distance = (uintptr_t)own->bytes - (uintptr_t)shared->bytes;
        size_t width = (size_t)dtype_size(tensor->dtype);
        if (!shared->bytes || distance >= shared->size) {
            lowest = each;
        } else if (distance % width) {
            return diagnose(diagnostic, "two inputs overlap, and their elements do not line up");
        } else {
            tensor->offset.value += (int64_t)(distance / width);
            shared->size = MAX(shared->size, distance + own->size);
            tensor->storage = shared;
        }
        places[each->number] = (SlotOffset){own->bytes ? lowest->number : -1, tensor->offset.value};
    }
    buffer_append(&arguments->kind, places, sizeof *places * (size_t)count);
    return true;
}

bool arguments_read(Arguments *arguments, const IrscopeValue *inputs, int count,
                    Diagnostic *diagnostic)
{
    Datum call;
    arena_reset(&arguments->arena);
    buffer_truncate(&arguments->kind, 0);
    arguments->tensors.count = arguments->are_on_gpu.count = arguments->numbers.count = 0;
    arguments->has_gpu_tensors = false;
    if (!read_value(arguments, &(IrscopeValue){IRSCOPE_TUPLE, .items = inputs, .count = count},
                    &call, diagnostic))
        return false;
    arguments->inputs = *call.list;
    describe(arguments, call);
    if (!join_storages(arguments, diagnostic))
        return false;
    Tensor *seed = tensor_new(&arguments->arena, DTYPE_LONG, 0, NULL);
    *seed->storage = (Storage){(char *)&arguments->seed, sizeof arguments->seed};
    vec_push(&arguments->tensors, seed);
    vec_push(&arguments->are_on_gpu, false);
    return true;
}

void arguments_locate(const Arguments *arguments, LaunchPlan *plan)
{
    FOR_EACH (slot, &plan->slots)
        slot->is_on_gpu = slot->kind == SLOT_INPUT
                              ? arguments->are_on_gpu.items[slot->start]
                              : slot->kind == SLOT_OUTPUT && arguments->wants_gpu_outputs;
}

void arguments_free(Arguments *arguments)
{
    arena_free(&arguments->arena);
    buffer_free(&arguments->kind);
    vec_free(&arguments->numbers);
    vec_free(&arguments->tensors);
    vec_free(&arguments->are_on_gpu);
    vec_free(&arguments->by_address);
}
