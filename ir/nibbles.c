#include "ir/nibbles.h"

#include <stdlib.h>
#include <string.h>

enum { AVX2_BLOCK = 32, AVX512_BLOCK = 64 };

int nibbles_split_block(void)
{
    const char *asked = getenv("ATEN_CPU_CAPABILITY");
    if (asked && strcmp(asked, "avx512") == 0)
        return AVX512_BLOCK;
    if (asked && strcmp(asked, "avx2") == 0)
        return AVX2_BLOCK;
#ifdef __x86_64__
    if ((asked && strcmp(asked, "default") == 0) || !__builtin_cpu_supports("fma"))
        return 0;
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq"))
        return AVX512_BLOCK;
    return __builtin_cpu_supports("avx2") ? AVX2_BLOCK : 0;
#else
    return NIBBLE_LAYOUT_UNKNOWN;
#endif
}

const char *nibbles_layout_name(void)
{
    int block = nibbles_split_block();
    return block == AVX512_BLOCK ? "avx512" : block == AVX2_BLOCK ? "avx2" : "default";
}
