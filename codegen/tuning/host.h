/* The machine that timings hold for. */
#pragma once

#include "ir/context.h"

/* Its processor, and how many threads a run has: "AMD EPYC 7B13, 2 threads". */
const char *host_describe(Context *context);
long host_count_threads(void);
