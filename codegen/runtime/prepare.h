/* From a kernel's loops to a launch. */
#pragma once

#include "codegen/launch/machine.h"

/* Compiles the kernel, unless one with the same code has been. The launch lives in the arena, and
 * needs neither the kernel nor its graph. Its buffers have no slots yet. */
bool launch_prepare(Machine *machine, const Graph *graph, Kernel *kernel, Arena *arena,
                    Launch *launch, Diagnostic *diagnostic);
