/* The elements of the tensors that the stand-ins for cuBLASLt and cuDNN work on. */
#pragma once

#include <math.h>
#include <string.h>

#include "tests/cuda/device.h"

typedef enum { AS_FLOAT, AS_HALF, AS_BFLOAT16 } NumberFormat;

static inline size_t number_size(NumberFormat format)
{
    return format == AS_FLOAT ? 4 : 2;
}

/* To the nearest with that many bits of mantissa, and no exponent below the least. */
static inline float number_rounded(double number, int bits, int least)
{
    int exponent = 0;
    (void)frexp(number, &exponent);
    exponent = MAX(exponent - 1, least) - bits;
    return isfinite(number) ? (float)ldexp(rint(ldexp(number, -exponent)), exponent)
                            : (float)number;
}

static inline float number_in_tf32(float number)
{
    return number_rounded(number, 10, -126);
}

static inline float number_load(NumberFormat format, const void *data, int64_t at)
{
    if (format == AS_FLOAT)
        return ((const float *)data)[at];
    uint32_t bits = (uint32_t)((const uint16_t *)data)[at] << 16;
    bool is_special = format == AS_HALF && (bits >> 26 & 31) == 31;
    if (format == AS_HALF)
        bits = (bits & 1U << 31) | (bits << 1 >> 4) | (is_special ? 0xffU << 23 : 0);
    float number;
    memcpy(&number, &bits, sizeof number);
    return format == AS_HALF ? number * 0x1p112F : number;
}

static inline void number_store(NumberFormat format, void *data, int64_t at, double number)
{
    if (format == AS_FLOAT) {
        ((float *)data)[at] = (float)number;
        return;
    }
    float rounded = format == AS_HALF ? number_rounded(number, 10, -14) * 0x1p-112F
                                      : number_rounded(number, 7, -126);
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    uint32_t half = (bits >> 31 << 15) | MIN(bits << 1 >> 14, 0x7c00);
    ((uint16_t *)data)[at] = isnan(number) ? 0x7fff : format == AS_HALF ? half : bits >> 16;
}
