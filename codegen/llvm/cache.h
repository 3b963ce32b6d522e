/* Machine code by a hash of all that it hangs on: first in this process, and then on disk. */
#pragma once

#include <llvm-c/Core.h>
#include <llvm-c/blake3.h>

#include "codegen/modules/cache_folder.h"

typedef struct {
    char digits[CACHE_NAME_LENGTH + 1];
} CacheKey;

/* Zeroed, it makes keys, but finds and keeps nothing. */
typedef struct {
    bool is_on;
    char *folder; /* or NULL */
    uint8_t salt[LLVM_BLAKE3_OUT_LEN];
} Cache;

/* `target` names the CPU and its features. Keys also hang on the builds of this module and LLVM. */
void cache_open(Cache *cache, const char *folder, const char *target);
void cache_free(Cache *cache);

/* Of a module as it was emitted, so that no way in which kernels differ can be left out. */
CacheKey cache_key(const Cache *cache, LLVMMemoryBufferRef bitcode);
LLVMMemoryBufferRef cache_find(const Cache *cache, const CacheKey *key); /* an object, or NULL */
void cache_keep(const Cache *cache, const CacheKey *key, LLVMMemoryBufferRef object);
