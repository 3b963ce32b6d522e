/* From a kernel's loops to a launch. */
#pragma once

#include "codegen/launch/machine.h"

/* Hands the kernel to the back end, unless one with the same code has been. The launch lives in the
 * arena, and needs neither the kernel nor its graph. It has no code yet, and its buffers no slots.
 */
bool launch_prepare(Machine *machine, const Graph *graph, Kernel *kernel, Arena *arena,
                    Launch *launch, Diagnostic *diagnostic);
/* Gives it its code. All the kernels that wait are compiled now, so the later the more threads. */
bool launch_link(Machine *machine, Launch *launch, Diagnostic *diagnostic);
