/* Kernels on their way into this process. Each is emitted as it comes. All that wait are then
 * compiled side by side, unless the cache has them, and linked with ORC. */
#pragma once

#include <llvm-c/LLJIT.h>

#include "codegen/llvm/cache.h"
#include "codegen/llvm/target.h"
#include "ir/map.h"

/* A kernel's number is no part of its code, so its nests are named as those of kernel 0. */
typedef struct {
    LLVMMemoryBufferRef bitcode;
    CacheKey key;
    int number, nest_count;
    bool *has_code;  /* of each nest, unless it is a routine */
    NestCode *codes; /* to fill in */
} Unit;

/* The caller zeroes it, opens the target, and may open the cache. */
typedef struct {
    Target target;
    Cache cache;
    int *found; /* counts the kernels that the cache had, or is NULL */

    VEC(Unit) units;
    int finished; /* the rest wait */
    Map added;    /* to the linker, by key */
    LLVMOrcLLJITRef linker;
} Jit;

void jit_submit(Jit *jit, const Kernel *kernel, NestCode *codes);
bool jit_finish(Jit *jit, int thread_count, Diagnostic *diagnostic);
void jit_free(Jit *jit);

/* Reads a unit back, with its nests named by the prefix and then as those of that kernel. */
LLVMModuleRef unit_read(const Unit *unit, LLVMContextRef context, const char *prefix, int number);
