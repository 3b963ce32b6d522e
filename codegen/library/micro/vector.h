/* Vectors of VECTOR_BITS, for this folder alone. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "ir/memory.h"

#ifndef VECTOR_BITS
#define VECTOR_BITS 128
#endif
/* Without a width's own instructions the compiler makes its vectors of narrower ones, for tests. */
#if VECTOR_BITS == 512 && defined(__AVX512F__)
#define USES_AVX512
#elif VECTOR_BITS == 256 && defined(__AVX2__)
#define USES_AVX2
#endif
#if defined(USES_AVX512) || defined(USES_AVX2)
#include <immintrin.h>
#endif

/* Counts that are constants where these are called then put whole arrays in registers. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 24")

/* A switch whose every case calls `action` with its number as a constant. */
#define CASE(number, limit, action) \
    case number:                    \
        if ((number) <= (limit))    \
            action(number);         \
        break
#define WITH_CONSTANT(count, limit, action) \
    switch (count) {                        \
        CASE(1, limit, action);             \
        CASE(2, limit, action);             \
        CASE(3, limit, action);             \
        CASE(4, limit, action);             \
        CASE(5, limit, action);             \
        CASE(6, limit, action);             \
        CASE(7, limit, action);             \
        CASE(8, limit, action);             \
    }

#define JOIN(name, bits) name##_##bits
#define WITH_BITS(name, bits) JOIN(name, bits)
#define FOR_WIDTH(name) WITH_BITS(name, VECTOR_BITS)

#if VECTOR_BITS == 512 || defined(__aarch64__)
enum { REGISTER_COUNT = 32 };
#else
enum { REGISTER_COUNT = 16 };
#endif
enum { LANES = VECTOR_BITS / 32 };

typedef float Vector __attribute__((vector_size(VECTOR_BITS / 8)));
typedef int32_t Words __attribute__((vector_size(VECTOR_BITS / 8)));
typedef uint32_t Bits __attribute__((vector_size(VECTOR_BITS / 8)));

INLINE Vector vector_of(float number)
{
    return number - (Vector){0}; /* a sum would have to turn -0 into 0 */
}

/* In the sum's own register, and at once. Left to itself, GCC puts a sum off until its next term is
 * loaded too, and runs out of registers. */
INLINE Vector vector_add_product(Vector sum, Vector a, Vector b)
{
#if defined(USES_AVX512) || defined(USES_AVX2)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return sum + a * b;
#endif
}

INLINE Vector vector_select(Words condition, Vector then, Vector otherwise)
{
    return (Vector)((condition & (Words)then) | (~condition & (Words)otherwise));
}

/* `b` where either is a NaN. */
INLINE Vector vector_larger(Vector a, Vector b)
{
#ifdef USES_AVX512
    return _mm512_max_ps(a, b);
#elif defined(USES_AVX2)
    return _mm256_max_ps(a, b);
#else
    return vector_select(a > b, a, b);
#endif
}

/* Each lane changes places with the one `distance` away, which is a power of two. */
INLINE Vector vector_swap(Vector vector, int distance)
{
    Vector swapped = {0};
    UNROLLED
    for (int i = 0; i < LANES; i++)
        swapped[i] = vector[i ^ distance];
    return swapped;
}

INLINE float vector_sum(Vector vector)
{
    UNROLLED
    for (int half = LANES / 2; half; half /= 2)
        vector += vector_swap(vector, half);
    return vector[0];
}

INLINE Words vector_first_lanes(int64_t count)
{
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Words lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes < (int32_t)count;
}

/* These two touch only the first `count` lanes, of which there are from 1 to LANES. */
INLINE Vector vector_load(const float *from, int64_t count)
{
    Vector vector = {0};
#ifdef USES_AVX512
    if (!__builtin_constant_p(count))
        return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif defined(USES_AVX2)
    if (count < LANES)
        return _mm256_maskload_ps(from, (__m256i)vector_first_lanes(count));
    count = LANES;
#endif
    memcpy(&vector, from, sizeof(float) * (size_t)count);
    return vector;
}

INLINE void vector_store(float *to, Vector vector, int64_t count)
{
#ifdef USES_AVX512
    if (!__builtin_constant_p(count)) {
        _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), vector);
        return;
    }
#elif defined(USES_AVX2)
    if (count < LANES) { /* a masked store takes AMD's processors some twenty cycles */
        __m128 rest = _mm256_castps256_ps128(vector);
        if (count & 4) {
            _mm_storeu_ps(to, rest);
            rest = _mm256_extractf128_ps(vector, 1);
        }
        if (count & 2) {
            _mm_storeu_si64(to + (count & 4), (__m128i)rest);
            rest = _mm_movehl_ps(rest, rest);
        }
        if (count & 1)
            _mm_store_ss(to + count - 1, rest);
        return;
    }
    count = LANES;
#endif
    memcpy(to, &vector, sizeof(float) * (size_t)count);
}
