/* What a named GPU can do at best. */
#pragma once

#include "analysis/compile/settings.h"

/* The units that do arithmetic. The last three are tensor cores, where the GPU has such. */
typedef enum { UNIT_FLOAT, UNIT_DOUBLE, UNIT_TF32, UNIT_HALF, UNIT_BFLOAT16, UNIT_COUNT } GpuUnit;

typedef struct {
    const char *key, *name, *architecture;
    int multiprocessors;
    double bandwidth, rates[UNIT_COUNT]; /* bytes and operations in a second */
    int threads, shared_size;            /* of one multiprocessor */
} GpuModel;

/* The one that `gpu` names; else the first of the architecture that is set; else an H100. */
const GpuModel *settings_gpu(const Settings *settings);
bool gpu_has_architecture(const GpuModel *gpu, const char *architecture);
/* The share of a multiprocessor's threads that blocks of this kind can keep resident. */
double gpu_occupancy(const GpuModel *gpu, int block_threads, int registers, int shared_size);
