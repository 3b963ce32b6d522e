#include "codegen/standalone/cpu.h"

#ifdef __x86_64__
#include <sys/platform/x86.h>

#define HAS CPU_FEATURE_ACTIVE /* which also asks whether the system saves the registers */

int cpu_level(void)
{
    if (!(HAS(CMPXCHG16B) && HAS(LAHF64_SAHF64) && HAS(POPCNT) && HAS(SSE3) && HAS(SSSE3) &&
          HAS(SSE4_1) && HAS(SSE4_2)))
        return 1;
    if (!(HAS(AVX) && HAS(AVX2) && HAS(BMI1) && HAS(BMI2) && HAS(F16C) && HAS(FMA) && HAS(LZCNT) &&
          HAS(MOVBE)))
        return 2;
    return HAS(AVX512F) && HAS(AVX512BW) && HAS(AVX512CD) && HAS(AVX512DQ) && HAS(AVX512VL) ? 4 : 3;
}

bool cpu_multiplies_pairs(void)
{
    return cpu_level() == 4 && HAS(AVX512_BF16);
}
#else
int cpu_level(void)
{
    return 0;
}
#endif
