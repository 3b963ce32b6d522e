/* Where the storages of launches lie on a GPU. */
#pragma once

#include "codegen/modules/gpu.h"
#include "codegen/runtime/machine.h"

/* Bytes of the host, and the place of their twins in the block. */
typedef struct {
    char *bytes;
    size_t size, start;
    bool is_input, is_written;
} Reflection;

/* The caller zeroes it, and sets the first. The GPU's memory goes back when that is closed. */
typedef struct {
    Gpu *gpu;
    Map constants; /* the address of each read-only storage, by its bytes and size */

    /* One block has all that the launches which were last bound may write. It only grows. */
    char *block;
    size_t capacity, size;
    void *scratch;
    Reflection workspace;
    VEC(Reflection) others;
} Mirror;

/* Uploads what the launches read, and gives them the GPU's addresses. Those that were bound before
 * may not run again. `workspace` is a tape's, or NULL. */
bool mirror_bind(Mirror *mirror, Launch *launches, int count, const Storage *workspace,
                 Diagnostic *diagnostic);
/* Downloads what they wrote outside a workspace. */
bool mirror_fetch_written(Mirror *mirror, Diagnostic *diagnostic);
/* Downloads a storage if it lies in the workspace. */
bool mirror_fetch(Mirror *mirror, const Storage *storage, Diagnostic *diagnostic);
void mirror_free(Mirror *mirror);
