/* Vectors of Floats, from and to memory that holds a narrower dtype. */
#pragma once

#include "codegen/library/micro/element.h"
#include "codegen/library/micro/vector.h"

typedef uint16_t Shorts __attribute__((vector_size(VECTOR_BITS / 16)));
typedef int8_t Chars __attribute__((vector_size(VECTOR_BITS / 32)));

/* Calls `action` with the dtype as a constant. */
#define WITH_REAL_DTYPE(dtype, action)                    \
    ((dtype) == DTYPE_FLOAT      ? action(DTYPE_FLOAT)    \
     : (dtype) == DTYPE_BFLOAT16 ? action(DTYPE_BFLOAT16) \
                                 : action(DTYPE_HALF))
#define WITH_WEIGHT_DTYPE(dtype, action) \
    ((dtype) == DTYPE_CHAR ? action(DTYPE_CHAR) : WITH_REAL_DTYPE(dtype, action))

INLINE Bits bits_select(Words condition, Bits then, Bits otherwise)
{
    return (Bits)vector_select(condition, (Vector)then, (Vector)otherwise);
}

/* From the low half of each lane. A product moves the exponent, and makes subnormals normal. */
INLINE Vector vector_of_halves(Bits halves)
{
    Bits magnitude = (halves & 0x7fff) << 13, finite = (Bits)((Vector)magnitude * 0x1p112F);
    return (Vector)(finite | ((Bits)((Words)magnitude >= 0x7c00 << 13) & 0x7f800000) |
                    (halves & 0x8000) << 16);
}

/* These two round to the nearest, and a tie to the even one. */
INLINE Bits vector_to_halves(Vector vector)
{
    Bits bits = (Bits)vector & 0x7fffffff;
    Bits normal = (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    Bits subnormal = (Bits)((Vector)bits + 0.5F) - (Bits)vector_of(0.5F);
    Bits beyond = 0x7c00 | ((Bits)((Words)bits > 0x7f800000) & 0x200);
    Bits finite = bits_select((Vector)bits < 0x1p-14F, subnormal, normal);
    return bits_select((Vector)bits < 65520, finite, beyond) | ((Bits)vector >> 16 & 0x8000);
}

INLINE Bits vector_to_bfloats(Vector vector)
{
    Bits bits = (Bits)vector, rounded = bits + 0x7fff + (bits >> 16 & 1);
    /* NOLINTNEXTLINE(misc-redundant-expression): a NaN becomes the one that is all ones */
    return (rounded | (Bits)(vector != vector)) >> 16;
}

/* Of the elements that each word holds, the one at `place`. */
INLINE Vector vector_unpack(Vector words, Dtype dtype, int place)
{
    Bits bits = (Bits)words;
    if (dtype == DTYPE_CHAR)
        return __builtin_convertvector((Words)(bits << (24 - 8 * place)) >> 24, Vector);
    if (dtype == DTYPE_HALF)
        return vector_of_halves(bits >> 16 * place);
    return dtype == DTYPE_FLOAT ? words : (Vector)(place ? bits & 0xffff0000 : bits << 16);
}

INLINE Vector widen_shorts(Shorts shorts, Dtype dtype)
{
#ifdef USES_AVX512
    return dtype == DTYPE_HALF ? (Vector)_mm512_cvtph_ps((__m256i)shorts)
                               : (Vector)((Bits)_mm512_cvtepu16_epi32((__m256i)shorts) << 16);
#elif defined(USES_AVX2)
    return dtype == DTYPE_HALF ? (Vector)_mm256_cvtph_ps((__m128i)shorts)
                               : (Vector)((Bits)_mm256_cvtepu16_epi32((__m128i)shorts) << 16);
#else
    return vector_unpack((Vector) __builtin_convertvector(shorts, Bits), dtype, 0);
#endif
}

INLINE Vector widen_chars(Chars chars)
{
#ifdef USES_AVX512
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32((__m128i)chars));
#elif defined(USES_AVX2)
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(&chars)));
#else
    return __builtin_convertvector(__builtin_convertvector(chars, Words), Vector);
#endif
}

INLINE Shorts narrow_to_shorts(Vector vector, Dtype dtype)
{
#ifdef USES_AVX512
    if (dtype == DTYPE_HALF)
        return (Shorts)_mm512_cvtps_ph(vector, _MM_FROUND_TO_NEAREST_INT);
#elif defined(USES_AVX2)
    if (dtype == DTYPE_HALF)
        return (Shorts)_mm256_cvtps_ph(vector, _MM_FROUND_TO_NEAREST_INT);
    __m256i bits = (__m256i)vector_to_bfloats(vector);
    return (Shorts)_mm_packus_epi32(_mm256_castsi256_si128(bits),
                                    _mm256_extracti128_si256(bits, 1));
#endif
    return __builtin_convertvector(
        dtype == DTYPE_HALF ? vector_to_halves(vector) : vector_to_bfloats(vector), Shorts);
}

/* A call for a few bytes would make its caller keep every vector in memory. */
INLINE void copy_few_bytes(void *to, const void *from, int64_t count, int most)
{
    int64_t done = 0;
    UNROLLED
    for (int size = most; size; size /= 2) {
        if (count & size) {
            memcpy((char *)to + done, (const char *)from + done, (size_t)size);
            done += size;
        }
    }
}

/* As vector_load and vector_store, from the element at `place` on. Chars are only loaded. */
INLINE Vector vector_load_as(Dtype dtype, const void *data, int64_t place, int64_t count)
{
    if (dtype == DTYPE_FLOAT)
        return vector_load((const float *)data + place, count);
    if (dtype == DTYPE_CHAR) {
        Chars chars = {0};
        copy_few_bytes(&chars, (const int8_t *)data + place, count, sizeof chars);
        return widen_chars(chars);
    }
    Shorts shorts = {0};
    copy_few_bytes(&shorts, (const uint16_t *)data + place, 2 * count, sizeof shorts);
    return widen_shorts(shorts, dtype);
}

INLINE void vector_store_as(Dtype dtype, void *data, int64_t place, Vector vector, int64_t count)
{
    if (dtype == DTYPE_FLOAT) {
        vector_store((float *)data + place, vector, count);
        return;
    }
    Shorts shorts = narrow_to_shorts(vector, dtype);
    copy_few_bytes((uint16_t *)data + place, &shorts, 2 * count, sizeof shorts);
}
