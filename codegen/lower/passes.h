/* What is done to the scheduled nests of a kernel for the CPU, so that memory is read in order and
 * less often. Results stay as they are, but for the order of sums. */
#pragma once

#include "codegen/lower/lowering.h"

/* bands.c: takes long sums down columns a row at a time, and joins them to other work on those
 * rows. It also parts a reduction from a sweep that stores far more. */
void pass_band(Lowering *lowering);

/* shares.c: lets threads share a reduction of a whole tensor. */
void pass_share(Lowering *lowering);

/* pieces.c: moves before the last routine what does not need it, so that the rest may be its
 * epilogue. */
void pass_clear_way(Kernel *kernel);
/* Makes one nest of those that store parts of the same rows. */
void pass_join_pieces(Kernel *kernel);
/* For a GPU: makes one nest, and so one launch, of neighbours that have the same loops. */
void pass_join_alike(Kernel *kernel);

/* aside.c: computes once each costly value that an outer loop would repeat. */
void pass_hoist(Lowering *lowering);

/* A load from a new temporary, which has an element for each iteration of those loops, side by side
 * along `inner`. */
Step pass_scratch(Lowering *lowering, Nest *nest, uint64_t loops, int inner, Dtype dtype);
void pass_insert(Kernel *kernel, int place, Nest nest);
/* Gives an empty nest the loops of another, unscheduled, and all its steps that have no effect. The
 * answer holds their new names. */
StepId *pass_copy_values(StepBuilder *builder, const Nest *from);
/* Makes loads of the chosen steps, which hang on `loops`, and gives the nest that stores them. */
Nest pass_set_aside(Lowering *lowering, Nest *nest, const bool *is_chosen, uint64_t loops);

/* Whether it is loops that may run in any order. */
static inline bool nest_is_plain(const Nest *nest)
{
    FOR_EACH (loop, &nest->loops) {
        if (loop->is_serial)
            return false;
    }
    return !nest->routine && nest->steps.count;
}

/* Whether one writes what the other uses. */
static inline bool nests_conflict(const Kernel *kernel, const Nest *a, const Nest *b)
{
    FOR_EACH (buffer, &kernel->buffers) {
        NestUse left = nest_use(kernel, a, buffer->storage);
        NestUse right = left ? nest_use(kernel, b, buffer->storage) : USE_NONE;
        if (right && MAX(left, right) == USE_WRITES)
            return true;
    }
    return false;
}
