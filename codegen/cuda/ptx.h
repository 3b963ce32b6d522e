/* CUDA C as PTX, with what each kernel takes of a GPU. It needs NVRTC, but no driver. */
#pragma once

#include "analysis/compile/stage.h"

/* Replaces the view's CUDA C. */
bool ptx_translate(StageView *view, const char *architecture, Diagnostic *diagnostic);
