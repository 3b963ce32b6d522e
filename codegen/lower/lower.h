/* From operators to a kernel, for the sizes and strides at hand. */
#pragma once

#include "codegen/loops/kernel_ops.h"
#include "codegen/loops/loops.h"

typedef struct {
    bool has_library; /* if not, products are loops too */
    bool all_sizes;   /* as for kernel_bind */
    bool is_for_gpu;  /* its loops are then fitted to a grid of threads, and none is an epilogue */
    bool is_deterministic; /* there, reals that meet in a scatter are combined in order */
} LowerOptions;

/* False, with the reason, if there is no such kernel. Otherwise it is scheduled and bound. */
bool kernel_lower(const KernelOps *ops, LowerOptions options, Kernel *kernel, Diagnostic *reason);
