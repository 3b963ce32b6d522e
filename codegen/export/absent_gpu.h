/* A GPU to plan for where there may be none. It runs nothing, and keeps the source that it is asked
 * to compile. */
#pragma once

#include "codegen/launch/machine.h"
#include "codegen/standalone/image.h"

extern const CudaModule absent_cuda;
/* It takes any routine, which is then prepared when the library runs. */
extern const Library absent_library;

/* In the order of their compiling. */
const StringList *absent_gpu_sources(Gpu *gpu);
/* That of the source at that place. It lasts as long as the GPU. */
const char *absent_gpu_key(Gpu *gpu, int place);
BuiltFunction absent_gpu_function(const GpuFunction *function);
