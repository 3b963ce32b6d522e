/* CUDA C as PTX, with what each kernel takes of a GPU. It needs NVRTC, but no driver. */
#pragma once

#include "analysis/compile/stage.h"

typedef struct {
    int registers;                        /* of a thread; 0 if nothing is known */
    int shared_size, stack_size, spilled; /* in bytes */
} KernelResources;

/* Replaces the view's CUDA C. `report` gains what ptxas says. */
bool ptx_translate(StageView *view, const char *architecture, Buffer *report,
                   Diagnostic *diagnostic);
/* Drops from the view's CUDA C the functions that are not named, as each takes NVRTC a while. */
void ptx_keep_functions(StageView *view, const Map *names);
/* Of the function whose name starts `name`. */
KernelResources ptx_resources(const Buffer *report, const char *name);
