/* What stands behind METHOD_ONEDNN: onednn.c in the module, and in an exported library, which may
 * need nothing but glibc, codegen/standalone/own_routines.c. */
#pragma once

#include "codegen/library/session.h"

/* Sets the session's `vendor`, `weights` and `micro`. It is closed even if this fails. */
bool vendor_open(LibrarySession *session);
void vendor_close(LibrarySession *session);
const Algorithm *vendor_algorithm(const PreparedRoutine *prepared);
bool vendor_formats_match(const void *a, const void *b);
