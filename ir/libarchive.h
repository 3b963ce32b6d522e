/* libarchive, opened on demand. It brings ICU and the C++ runtime with it, and loading those takes
 * half as long as a whole answer. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "ir/diagnostic.h"

#define LIBARCHIVE_CALLS(X)      \
    X(entry_pathname)            \
    X(entry_size)                \
    X(error_string)              \
    X(read_data)                 \
    X(read_free)                 \
    X(read_new)                  \
    X(read_next_header)          \
    X(read_open_FILE)            \
    X(read_open_fd)              \
    X(read_support_filter_bzip2) \
    X(read_support_filter_gzip)  \
    X(read_support_filter_xz)    \
    X(read_support_filter_zstd)  \
    X(read_support_format_empty) \
    X(read_support_format_raw)   \
    X(read_support_format_zip_seekable)

/* Each function under its name without `archive_`. */
typedef struct {
#define X(name) __typeof__(archive_##name) *name;
    LIBARCHIVE_CALLS(X)
#undef X
} Libarchive;

/* `path` is the file that it is needed for. */
bool libarchive_load(Libarchive *library, const char *path, Diagnostic *diagnostic);
