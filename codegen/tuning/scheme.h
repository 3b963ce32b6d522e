/* Schemes: how the tactics of a kernel differ from those that it was scheduled with.
 *
 * A scheme is text, such as "method=panels width=2 width.2=4", in which width.2 belongs to the
 * kernel's second nest of loops. The empty one leaves the defaults. */
#pragma once

#include "codegen/loops/loops.h"

/* False, with the kernel as it was, unless every word names a tactic that it can take. */
bool scheme_apply(const char *scheme, Kernel *kernel);
/* Appends the schemes that are one change away, as strings of the context. */
void scheme_neighbours(Context *context, const char *scheme, const Kernel *kernel,
                       StringList *neighbours);
/* All the tactics that the kernel has a choice of, in the words of a scheme. */
void kernel_print_tactics(const Kernel *kernel, Buffer *out);
/* As much of a kernel as these functions look at. It lasts as long as the arena, and is not to be
 * freed. */
Kernel kernel_outline(const Kernel *kernel, Arena *arena);
