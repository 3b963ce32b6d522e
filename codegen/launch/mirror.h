/* Where the slots of a plan lie on a GPU. */
#pragma once

#include "codegen/launch/launch_plan.h"

/* The caller zeroes it, and sets the first. The GPU's memory goes back when that is closed. */
typedef struct {
    Gpu *gpu;
    Map constants; /* the address of each one's twin, by its bytes and size */

    /* One block has the workspace and the staged slots of the plan that was last bound. */
    char *block;
    size_t capacity;
    bool is_pinned; /* a caller's CUDA graph has its address, so it is never released */
    void *scratch;
} Mirror;

/* A constant's bytes are on the GPU already, so they are uploaded only if those are misaligned. */
void mirror_adopt(Mirror *mirror, const void *bytes, size_t size, void *twin);
/* Uploads the constants, and gives the slots and launches the GPU's addresses. Those of other plans
 * may then not run. */
bool mirror_bind(Mirror *mirror, LaunchPlan *plan, Diagnostic *diagnostic);
void mirror_release_block(Mirror *mirror);
void mirror_free(Mirror *mirror);
