/* What a nest or a routine asks of a GPU in the call at hand, counted from its loops and operands.
 *
 * A launch is taken to read each element that it needs once, and to write each once, as the model
 * of Inductor's kernels has it. What NVIDIA's libraries do within a call is not known. */
#pragma once

#include "analysis/compile/gpus.h"
#include "codegen/loops/loops.h"

typedef struct {
    int launches;         /* the stages of a nest; a library's calls, and the kernels around them */
    int copies;           /* those among them */
    int64_t blocks;       /* of a nest's grid */
    double read, written; /* in bytes */
    double staged;        /* of those, what a routine moves beyond its operands */
    bool is_banded;       /* an attention that is not fused */
    double operations[UNIT_COUNT]; /* on reals. A function is one, and a term of a product two */
} Demand;

/* Of a kernel that was lowered for a GPU, and is not yet expanded. */
Demand demand_of_nest(const Kernel *kernel, const Nest *nest);
Demand demand_of_routine(const Routine *routine);
double demand_operations(const Demand *demand);

/* In seconds, at the GPU's peaks. */
double demand_memory_time(const Demand *demand, const GpuModel *gpu);
double demand_arithmetic_time(const Demand *demand, const GpuModel *gpu);
