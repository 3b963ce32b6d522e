/* Spreading a nest over all the threads that are offered. */
#pragma once

#include "codegen/modules/backend.h"

void threads_share(NestFunction *function, KernelArguments *arguments, const Tile *whole,
                   bool has_vector_rows);
