/* Files as bytes. */
#pragma once

#include "ir/diagnostic.h"

typedef struct {
    char *bytes; /* read-only; NULL for an empty file */
    size_t size;
} Mapping;

typedef VEC(Mapping) MappingList;

/* Maps a whole file, and appends it to the list, which owns it from then on. */
bool file_map(const char *path, MappingList *mappings, Diagnostic *diagnostic);
void mappings_free(MappingList *mappings);

bool path_ends_with(const char *path, const char *ending); /* in any case */
const char *path_shown(const char *path);                  /* in messages, where - is <stdin> */
/* Whether two paths lead to one regular file. */
bool file_is_same(const char *a, const char *b);

/* Writes a regular file whole or not at all. A device or a pipe is written straight through. */
bool file_write(const char *path, const void *data, size_t length, Diagnostic *diagnostic);
/* Adds to a file that was opened for appending. If the text does not fit, none of it stays. */
bool file_append(int descriptor, const char *path, const Buffer *text, Diagnostic *diagnostic);
