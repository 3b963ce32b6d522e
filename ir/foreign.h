/* Files that people hand over by mistake, told from their first bytes. */
#pragma once

#include <stddef.h>

#define HOW_TO_PRINT "print(torch.jit.script(model).inlined_graph)"

/* What the file is, and how to get something that can be read; or NULL, if it may be text. */
const char *foreign_describe(const char *start, size_t length);
