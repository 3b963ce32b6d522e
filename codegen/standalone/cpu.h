/* The levels of x86-64 that code is compiled for. */
#pragma once

#include <stdbool.h>

enum { CPU_LEVEL_LEAST = 2, CPU_LEVEL_MOST = 4 };

/* The newest that this machine can run: 1 for any older x86-64, and 0 for another kind of CPU. */
int cpu_level(void);
/* Whether it has AVX512-BF16 too. Only x86-64 has this function. */
bool cpu_multiplies_pairs(void);
