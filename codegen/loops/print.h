/* Kernels as text. */
#pragma once

#include "codegen/loops/kernel_ops.h"
#include "codegen/loops/loops.h"

/* For people to read, with the names that the collector knows. `line_nodes` gains the node that
 * each line comes from. */
void kernel_print(const Kernel *kernel, const Graph *graph, const Collector *names, Buffer *out,
                  IdList *line_nodes);
/* Text that is equal for two kernels when one piece of machine code serves both. */
void kernel_print_code(const Kernel *kernel, Buffer *out);
/* Text that is equal for two kernels when they do the same work on the same sizes, whatever their
 * names and tactics. */
void kernel_print_workload(const Kernel *kernel, Buffer *out);
/* Whether it has any loops, and so any machine code. */
bool kernel_has_code(const Kernel *kernel);
