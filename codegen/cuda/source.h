/* CUDA C from the loop IR. It needs no toolkit, and nothing here knows of a graph.
 *
 * Each nest that is no routine becomes one function,
 *
 *     extern "C" __global__ void NAME(buffer..., parameter..., int *fault, long long *scratch,
 *                                     int stage)
 *
 * which takes every buffer and parameter of its kernel, in order. A parameter is 4 or 8 bytes, and
 * its value in KernelArguments will do for either. Each storage must start at a multiple of 16
 * bytes. The kernel is one that was lowered for a GPU, and expanded without inlining. */
#pragma once

#include "codegen/loops/loops.h"

/* What makes the source pleasant to read. */
typedef struct {
    const char *const *buffer_names; /* any text, or NULL for one that has no name */
    void (*describe)(void *state, NodeId node, Buffer *out); /* on one line */
    void *state;
    IdList *line_nodes; /* gains the node that each line comes from */
} Captions;

/* The types and helpers that must come before any kernel. */
const char *cuda_prelude(void);
/* `captions` may be NULL. */
void cuda_print_kernel(const Kernel *kernel, const Captions *captions, Buffer *out);

typedef struct {
    unsigned blocks[2], threads[2]; /* along x and y */
    int stage_count;                /* it is launched for each `stage` in turn, from 0 */
    size_t scratch_size;            /* in bytes, which need not be cleared */
} Grid;

/* For the sizes at hand. */
Grid cuda_grid(const Nest *nest);
