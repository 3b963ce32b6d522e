/* The CUDA graphs of a machine's plans. A graph has its addresses and sizes built in, so it serves
 * only the runs that have the same. PyTorch's allocator soon repeats a few sets of addresses. */
#pragma once

#include "codegen/launch/launch_plan.h"

typedef struct {
    Buffer key;       /* the plan, its numbers and its addresses */
    int64_t runs;     /* that have succeeded */
    int64_t last_use; /* by the count of lookups */
    GpuReplay *graph; /* or NULL */
} Replay;

enum { REPLAY_LIMIT = 32 };

/* Zeroed, it is empty. */
typedef struct {
    Replay kept[REPLAY_LIMIT];
    Buffer key;
    int64_t serials, lookups;
    int64_t patience; /* how many runs beyond the first come before a capture */
} Replays;

/* For a plan that has just been bound in `block`. A new one takes the place of the least lately
 * used, and lasts until the next lookup. */
Replay *replays_find(Replays *replays, Gpu *gpu, LaunchPlan *plan, const void *block);
void replays_free(Replays *replays, Gpu *gpu);

static inline bool replay_is_due(const Replays *replays, const Replay *replay)
{
    return !replay->graph && replay->runs > replays->patience;
}
