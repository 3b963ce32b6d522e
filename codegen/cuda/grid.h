/* How the loops of a nest map to a GPU's threads. */
#pragma once

#include "codegen/loops/loops.h"

enum { BLOCK_THREADS = 256 }; /* as in prelude.cuh */

/* Replaces the tactics of a kernel that is scheduled and bound. */
void kernel_fit_grid(Kernel *kernel);
/* Whether it is an access whose lanes lie side by side. */
bool step_is_packed(const Nest *nest, const Step *step);

static inline bool nest_has_sweeps(const Nest *nest)
{
    return vec_last(&nest->loops).sweep > 0;
}

static inline bool nest_sweeps_vectors(const Nest *nest)
{
    return nest_has_sweeps(nest) && vec_last(&nest->loops).is_vector;
}
