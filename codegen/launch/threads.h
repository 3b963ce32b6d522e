/* Spreading a nest over OpenMP's threads. Only the LLVM module and libirscope-runtime have it, so
 * that the tools need not load OpenMP. */
#pragma once

#include "codegen/modules/backend.h"

void threads_share(NestFunction *function, KernelArguments *arguments, const Tile *whole,
                   bool has_vector_rows);
