/* What CUDA C adds to C++, for the host's compiler. Standard headers would slow every compile. */
extern "C" {
#include "kernel.h"

#define UNARY(name) float name##f(float) noexcept; double name(double) noexcept;
#define BINARY(name) float name##f(float, float) noexcept; double name(double, double) noexcept;
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(ceil)
UNARY(cos) UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(fabs)
UNARY(floor) UNARY(lgamma) UNARY(log) UNARY(log10) UNARY(log1p) UNARY(log2) UNARY(nearbyint)
UNARY(rint) UNARY(round) UNARY(sin) UNARY(sinh) UNARY(sqrt) UNARY(tan) UNARY(tanh) UNARY(tgamma)
UNARY(trunc)
BINARY(atan2) BINARY(copysign) BINARY(fmax) BINARY(fmin) BINARY(fmod) BINARY(hypot)
BINARY(nextafter) BINARY(pow) BINARY(remainder)
float fmaf(float, float, float) noexcept;
#undef UNARY
#undef BINARY

/* Nothing but __shared__ arrays is both static and without a value. */
extern char __bss_start[] __attribute__((visibility("hidden")));
extern char _end[] __attribute__((visibility("hidden")));
}

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static

#define threadIdx (emulator_place.thread)
#define blockIdx (emulator_place.block)
#define blockDim (emulator_place.block_size)
#define gridDim (emulator_place.grid_size)

#define __syncthreads() emulator_barrier(__LINE__)
#define __shfl_xor_sync(mask, value, distance) emulator::shuffle(mask, value, distance, __LINE__)
#define __float_as_uint(value) __builtin_bit_cast(unsigned, (float)(value))
#define __uint_as_float(bits) __builtin_bit_cast(float, (unsigned)(bits))
#define __expf expf

inline float half_bits_to_float(unsigned short bits)
{
    return __builtin_bit_cast(_Float16, bits);
}

inline unsigned short float_to_half_bits(float value)
{
    return __builtin_bit_cast(unsigned short, (_Float16)value);
}

/* One fiber runs at a time, so any access is atomic. These have only the types that CUDA's have. */
#define ATOMIC(T, name, value, ...) \
    inline T name(T *address, __VA_ARGS__) { T old = *address; *address = value; return old; }
#define ADD(T) ATOMIC(T, atomicAdd, old + given, T given)
#define SWAP(T) ATOMIC(T, atomicCAS, old == expected ? given : old, T expected, T given)
ADD(unsigned) ADD(unsigned long long) ADD(double)
SWAP(unsigned short) SWAP(unsigned) SWAP(unsigned long long)
ATOMIC(int, atomicMax, old > given ? old : given, int given)

/* In global memory, this one flushes subnormal operands and results to zero. */
inline float flushed(float x) { return __builtin_fabsf(x) < 0x1p-126f ? x * 0 : x; }
ATOMIC(float, atomicAdd, flushed(flushed(old) + flushed(given)), float given)
#undef ATOMIC
#undef ADD
#undef SWAP

namespace emulator {

template <class T> T shuffle(unsigned mask, T value, int distance, int line)
{
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    bits = emulator_shuffle(mask, bits, distance, line);
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

template <auto kernel> struct Entry;

template <class... Parameters, void (*kernel)(Parameters...)> struct Entry<kernel> {
    static constexpr unsigned sizes[] = {sizeof(Parameters)..., 0};

    /* Braces, unlike a call, take their arguments from left to right. */
    __attribute__((no_sanitize("address", "undefined"))) Entry(Parameters... arguments)
    {
        kernel(arguments...);
    }

    __attribute__((no_sanitize("address", "undefined"))) static void call(void *const *arguments)
    {
        Entry{*static_cast<Parameters *>(*arguments++)...};
    }

    static constexpr EmulatedKernel describe(unsigned most_threads = 1024, unsigned = 0)
    {
        return {call, sizes, most_threads, __bss_start, _end};
    }
};

} // namespace emulator
