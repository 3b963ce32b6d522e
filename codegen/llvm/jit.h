/* Nests on their way into this process. Each is emitted as it comes. All that wait are then
 * compiled side by side, unless the cache has them, and linked with ORC. */
#pragma once

#include <llvm-c/LLJIT.h>

#include "codegen/llvm/cache.h"
#include "codegen/llvm/target.h"
#include "ir/map.h"

/* A nest as a module of its own, with nothing that says which kernel it is of. So kernels that have
 * some nests in common, as the growing joins of a DenseNet do, share the code of those. */
typedef struct {
    LLVMMemoryBufferRef bitcode;
    CacheKey key;
    int kernel, nest; /* their numbers */
    NestCode *code;   /* to fill in */
} Unit;

/* The caller zeroes it, opens the target, and may open the cache. */
typedef struct {
    Target target;
    Cache cache;
    int *found; /* counts the units that the cache had, or is NULL */

    VEC(Unit) units;
    int finished; /* the rest wait */
    Map added;    /* to the linker, by key */
    LLVMOrcLLJITRef linker;
} Jit;

void jit_submit(Jit *jit, const Kernel *kernel, NestCode *codes);
bool jit_finish(Jit *jit, int thread_count, Diagnostic *diagnostic);
void jit_free(Jit *jit);

/* Reads a unit back, and gives its function that name. */
LLVMModuleRef unit_read(const Unit *unit, LLVMContextRef context, const char *name);
