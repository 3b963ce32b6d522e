#include "ir/element.h"

#include <float.h>
#include <math.h>

bool element_is_supported(Dtype dtype)
{
    return (dtype >= DTYPE_BYTE && dtype <= DTYPE_DOUBLE) || dtype == DTYPE_BOOL ||
           dtype == DTYPE_BFLOAT16;
}

bool element_is_storable(Dtype dtype)
{
    return element_is_supported(dtype) || dtype_part(dtype);
}

Tensor *tensor_as_reals(Arena *arena, const Tensor *tensor)
{
    if (!dtype_part(tensor->dtype))
        return (Tensor *)tensor;
    Tensor *view = tensor_new_view(arena, tensor, tensor->rank + 1);
    for (int d = 0; d < view->rank; d++) {
        view->sizes[d] = d < tensor->rank ? tensor->sizes[d] : size_of(2);
        view->strides[d] = d < tensor->rank ? size_mul(tensor->strides[d], size_of(2)) : size_of(1);
    }
    view->offset = size_mul(tensor->offset, size_of(2));
    view->dtype = dtype_part(tensor->dtype);
    view->wrapped = false;
    return view;
}

double element_largest(Dtype dtype)
{
    return dtype == DTYPE_HALF       ? 65504
           : dtype == DTYPE_BFLOAT16 ? 0x1.fep127
           : dtype == DTYPE_FLOAT    ? FLT_MAX
                                     : DBL_MAX;
}

Dtype element_working_dtype(Dtype dtype)
{
    if (dtype == DTYPE_BOOL || dtype == DTYPE_DOUBLE)
        return dtype;
    return dtype_is_floating(dtype) ? DTYPE_FLOAT : DTYPE_LONG;
}

typedef union {
    float real;
    uint32_t bits;
} FloatBits;

static float from_half(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                      : exponent == 0 ? ldexpf((float)fraction, -24)
                                      : ldexpf((float)(fraction + 1024), exponent - 25);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static uint16_t to_half(float real)
{
    int sign = signbit(real) ? 0x8000 : 0;
    float magnitude = fabsf(real);
    if (!(magnitude < 65520))
        return (uint16_t)(sign | (isnan(real) ? 0x7e00 : 0x7c00));
    /* The leading one, and any carry out of the rounding, add themselves to the exponent. */
    int exponent = magnitude < 0x1p-14F ? -14 : ilogbf(magnitude);
    return (uint16_t)(sign | (((exponent + 14) << 10) + lrintf(ldexpf(magnitude, 10 - exponent))));
}

static uint16_t to_bfloat16(float real)
{
    uint32_t bits = (FloatBits){real}.bits;
    return isnan(real) ? 0x7fc0 : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* C leaves a real that does not fit undefined. This is what PyTorch gets from an x86. */
static int64_t to_integer(Datum number)
{
    if (number.kind != DATUM_FLOAT)
        return size_fix(number.integer);
    return fabs(number.real) < 0x1p63 ? (int64_t)number.real : INT64_MIN;
}

static float to_float(Datum number)
{
    return number.kind == DATUM_FLOAT ? (float)number.real : (float)size_fix(number.integer);
}

Datum element_load(Dtype dtype, const char *bytes, int64_t index)
{
    const void *at = bytes + index * dtype_size(dtype);
    switch (dtype) {
    case DTYPE_BOOL:
        return datum_bool(*(const uint8_t *)at != 0);
    case DTYPE_BYTE:
        return datum_int(*(const uint8_t *)at);
    case DTYPE_CHAR:
        return datum_int(*(const int8_t *)at);
    case DTYPE_SHORT:
        return datum_int(*(const int16_t *)at);
    case DTYPE_INT:
        return datum_int(*(const int32_t *)at);
    case DTYPE_LONG:
        return datum_int(*(const int64_t *)at);
    case DTYPE_HALF:
        return datum_float(from_half(*(const uint16_t *)at));
    case DTYPE_BFLOAT16:
        return datum_float((FloatBits){.bits = (uint32_t)(*(const uint16_t *)at) << 16}.real);
    case DTYPE_FLOAT:
        return datum_float(*(const float *)at);
    default:
        return datum_float(*(const double *)at);
    }
}

void element_store(Dtype dtype, char *bytes, int64_t index, Datum number)
{
    void *at = bytes + index * dtype_size(dtype);
    switch (dtype) {
    case DTYPE_BOOL:
        *(uint8_t *)at = datum_real(number) != 0;
        break;
    case DTYPE_BYTE:
    case DTYPE_CHAR:
        *(uint8_t *)at = (uint8_t)to_integer(number);
        break;
    case DTYPE_SHORT:
        *(uint16_t *)at = (uint16_t)to_integer(number);
        break;
    case DTYPE_INT:
        *(uint32_t *)at = (uint32_t)to_integer(number);
        break;
    case DTYPE_LONG:
        *(int64_t *)at = to_integer(number);
        break;
    case DTYPE_HALF:
        *(uint16_t *)at = to_half(to_float(number));
        break;
    case DTYPE_BFLOAT16:
        *(uint16_t *)at = to_bfloat16(to_float(number));
        break;
    case DTYPE_FLOAT:
        *(float *)at = to_float(number);
        break;
    default:
        *(double *)at = datum_real(number);
    }
}

Datum element_convert(Datum number, Dtype dtype)
{
    union {
        uint16_t short_word;
        uint32_t word;
        int64_t long_word;
        float single;
        double real;
    } cell; /* of every type that is stored in it */
    element_store(dtype, (char *)&cell, 0, number);
    return element_load(dtype, (const char *)&cell, 0);
}
