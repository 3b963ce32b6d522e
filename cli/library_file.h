/* Opening a library that irbuild wrote. */
#pragma once

#include "codegen/standalone/interface.h"
#include "ir/diagnostic.h"

/* Whether it is a regular file in ELF, as a library is, whoever made it. */
bool library_file_is_at(const char *path);
/* Loading runs a library's code, so one that is cut short or not irbuild's is refused before that.
 * The caller gives `handle` to dlclose, unless it is NULL. */
const StandaloneFunctions *library_file_open(Context *context, const char *path, void **handle,
                                             Diagnostic *diagnostic);
