/* Where the slots of a plan lie on a GPU. */
#pragma once

#include "codegen/launch/launch_plan.h"

/* The caller zeroes it, and sets the first. The GPU's memory goes back when that is closed. */
typedef struct {
    Gpu *gpu;
    Map constants; /* the address of each one's twin, by its bytes and size */

    /* One block has all the other slots of the plan that was last bound. It only grows. */
    char *block;
    size_t capacity;
    void *scratch;
    VEC(size_t) starts; /* in the block, by slot */
} Mirror;

/* Uploads the constants, and gives the launches the GPU's addresses. Those of other plans may then
 * not run. */
bool mirror_bind(Mirror *mirror, LaunchPlan *plan, Diagnostic *diagnostic);
void mirror_free(Mirror *mirror);
