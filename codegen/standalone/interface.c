#include "codegen/standalone/interface.h"

const char *array_dtype_name(int32_t dtype)
{
#define NAMED(name)           \
    {                         \
        IRSCOPE_##name, #name \
    }
    static const struct {
        int32_t dtype;
        const char *name;
    } names[] = {NAMED(I8),  NAMED(I16), NAMED(I32),  NAMED(I64), NAMED(U8),   NAMED(F16),
                 NAMED(F32), NAMED(F64), NAMED(BF16), NAMED(C64), NAMED(C128), NAMED(B8)};
    for (int i = 0; i < COUNT_OF(names); i++) {
        if (names[i].dtype == dtype)
            return names[i].name;
    }
    return "unknown";
}

size_t array_bytes(const IrscopeArray *array)
{
    int64_t bytes = (int64_t)array_width(array->dtype);
    bool is_empty = false;
    for (int d = 0; d < array->rank; d++) {
        is_empty |= array->sizes[d] == 0;
        if (__builtin_mul_overflow(bytes, MAX(array->sizes[d], 1), &bytes))
            return SIZE_MAX;
    }
    return is_empty ? 0 : (size_t)bytes;
}

IrscopeArray port_example(const Port *port)
{
    IrscopeArray array = {NULL, port->dtype, port->rank};
    for (int d = 0; d < port->rank; d++)
        array.sizes[d] = port->ranges[d].example;
    return array;
}

bool is_row_major(const DLTensor *tensor)
{
    int64_t stride = 1;
    for (int d = tensor->ndim - 1; d >= 0; stride *= tensor->shape[d--]) {
        if (tensor->shape[d] != 1 && tensor->strides[d] != stride)
            return false;
    }
    return true;
}
