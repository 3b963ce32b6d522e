/* How the loops of a nest map to a GPU's threads. */
#pragma once

#include "codegen/loops/loops.h"

enum { BLOCK_THREADS = 256 }; /* as in prelude.cuh */

/* Replaces the tactics of a kernel that is scheduled and bound. */
void kernel_fit_grid(Kernel *kernel);
/* Whether it is an access whose lanes lie side by side. */
bool step_is_packed(const Nest *nest, const Step *step);

/* How many steps of that kind it has. */
int nest_count_steps(const Nest *nest, StepKind kind);

/* The iterations of a tiled nest's last loop but one that neighbouring threads take. */
static inline int nest_patch_rows(const Nest *nest)
{
    return nest->tactics.width > 1 ? 16 : 8;
}

static inline bool nest_is_patched(const Nest *nest, int loop)
{
    return nest->tactics.is_tiled && loop == nest->loops.count - 2;
}

static inline bool nest_has_sweeps(const Nest *nest)
{
    return vec_last(&nest->loops).sweep > 0;
}

static inline bool nest_sweeps_vectors(const Nest *nest)
{
    return nest_has_sweeps(nest) && vec_last(&nest->loops).is_vector;
}

/* Whether a team takes a pack of rows, which lie side by side as a matrix's columns do. */
static inline bool nest_packs_rows(const Nest *nest)
{
    return nest->tactics.width > 1 && nest_has_sweeps(nest) && !nest_sweeps_vectors(nest);
}

/* Whether its value outlives a loop over the lanes, and so is an array. */
static inline bool step_keeps_lanes(const Nest *nest, const Step *step)
{
    return nest_packs_rows(nest) && step->varies && !step_has_effect(step) &&
           (!step->sweep || step->kind == STEP_REDUCE);
}
