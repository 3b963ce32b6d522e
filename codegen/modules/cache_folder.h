/* A folder of files that processes share, and that may lose any of them at any time.
 *
 * Nothing here fails: what cannot be read is missing, and what cannot be written is dropped. The
 * files hold code, so a folder or a file that another user could have written counts as missing. */
#pragma once

#include "ir/buffer.h"

enum { CACHE_NAME_LENGTH = 64 }; /* in hexadecimal digits, which must be evenly spread */

typedef struct {
    const char *path; /* it is made when it is first written to */
    int64_t limit;    /* in bytes. Those files go first that have been unused for longest */
} CacheFolder;

/* Appends the file. A crash may have damaged it, which is for the caller to check. */
bool cache_folder_read(CacheFolder folder, const char *name, Buffer *out);
/* Others see all of it or none. */
void cache_folder_write(CacheFolder folder, const char *name, const Buffer *bytes);
