/* What the launches of one call would cost on a named GPU. Nothing is run: these are counts, over
 * the peaks of a data sheet. Texts live as long as the context. */
#pragma once

#include "codegen/cuda/demand.h"
#include "codegen/cuda/ptx.h"
#include "codegen/runtime/costs.h"
#include "ir/style.h"
#include "ir/text/json.h"

/* The nests with the same code, operators and sizes, or such routines. */
typedef struct {
    KernelCost cost; /* of all: `ms` is the bound, and the name a function's, or "library" */
    int count;
    Demand each;
    bool is_routine;
    const char *shape; /* of a routine's result, as " 8x64"; or "" */
    KernelResources resources;
    double occupancy; /* or 0 if it is not known */
} LaunchEstimate;

typedef struct {
    const GpuModel *gpu;
    VEC(LaunchEstimate) rows;
    Map places;        /* of the rows, until they are ranked */
    int missing_count; /* of the operators that have no kernel */
} Estimates;

/* Of a kernel that has its number, and is not yet expanded. */
void estimates_add(Estimates *estimates, const Graph *graph, const Kernel *kernel);
/* Takes what ptx_translate has found, if that was for this GPU. */
void estimates_add_resources(Estimates *estimates, const char *architecture, const Buffer *report);
void estimates_rank(Estimates *estimates); /* the costliest first */
void estimates_free(Estimates *estimates);

/* estimate_text.c. Without `shows_all` it fits one screen. */
int estimates_shown(const Estimates *estimates, bool shows_all);
void estimates_print(const Estimates *estimates, Context *context, bool shows_all, Screen *screen);
void estimates_add_json(const Estimates *estimates, cJSON *answer);
