/* Reading a file as what it holds, if gzip, zstd, xz or bzip2 has compressed it. */
#pragma once

#include "ir/diagnostic.h"

/* As file_open. Nothing is unpacked before it is read. */
FILE *unpack_open(Context *context, const char *path, Diagnostic *diagnostic);
/* Says why a read of such a file has just failed. Returns false. */
bool unpack_diagnose(const char *path, Diagnostic *diagnostic);
