/* The source of the routines' own kernels, in programs that are compiled only where they are
 * needed. An exported library finds their code by it. */
#pragma once

#include "codegen/cuda/attention_ways.h"
#include "ir/buffer.h"

typedef enum { OWN_HELPERS, OWN_ATTENTION, OWN_ATTENTION_GRADIENT, OWN_PROGRAM_COUNT } OwnProgram;

/* Each routine needs only one. */
static inline OwnProgram own_program_of(const Routine *routine)
{
    if (!routine_attends(routine) || !attention_takes_tiles(routine))
        return OWN_HELPERS;
    return routine->kind == ROUTINE_ATTENTION ? OWN_ATTENTION : OWN_ATTENTION_GRADIENT;
}

static inline void own_program_print(OwnProgram program, Buffer *out)
{
    static const unsigned char prelude[] = {
#include "codegen/cuda/prelude.cuh.inc"
    };
    static const unsigned char operands[] = {
#include "codegen/cuda/library/operands.cuh.inc"
    };
    static const unsigned char kernels[] = {
#include "codegen/cuda/library/kernels.cuh.inc"
    };
    static const unsigned char tiles[] = {
#include "codegen/cuda/library/tiles.cuh.inc"
    };
    const char *name = program == OWN_ATTENTION ? "attend" : "differentiate";
    buffer_printf(out, "%s%s%s", prelude, operands, program == OWN_HELPERS ? kernels : tiles);
    if (program != OWN_HELPERS)
        buffer_printf(
            out,
            "extern \"C\" __global__ void __launch_bounds__(BLOCK) %s_tiles(Attention all)\n"
            "{\n    __shared__ Cache cache;\n    %s(cache, all);\n}\n",
            name, name);
}
