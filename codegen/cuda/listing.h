/* A kernel's CUDA source for people to read: with the graph's names, and the user's lines. */
#pragma once

#include "analysis/compile/stage.h"
#include "analysis/report/user_source.h"
#include "codegen/loops/kernel_ops.h"
#include "codegen/loops/loops.h"

/* Adds to the view's text, and the prelude first if that is empty. The kernel is expanded. */
void cuda_list_kernel(const Kernel *kernel, const Collector *names, UserSources *sources,
                      StageView *view);
