/* Files as bytes. */
#pragma once

#include "ir/diagnostic.h"

bool path_ends_with(const char *path, const char *ending); /* in any case */
/* NAME.calls for NAME.ir; NULL if the path has no ending to replace. */
const char *path_with_ending(Context *context, const char *path, const char *ending);
const char *path_shown(const char *path); /* in messages, where - is <stdin> */
/* Whether two paths lead to one regular file, or to one place where there is none yet. */
bool path_is_same(const char *a, const char *b);
bool path_is_folder(const char *path);
/* Appends the paths in a folder, sorted, without the hidden ones. They live in the arena. */
bool folder_list(Arena *arena, const char *folder, StringList *paths, Diagnostic *diagnostic);

/* For reading, and counted among the context's inputs. The path "-" is standard input. */
FILE *file_open(Context *context, const char *path, Diagnostic *diagnostic);
/* Counts a file among them that is opened later, or by another process. It need not exist. */
void file_protect(Context *context, const char *path);
/* Refuses a path that leads to one of them. */
bool file_may_write(const Context *context, const char *path, Diagnostic *diagnostic);

/* Writes a regular file whole or not at all, and never over an input. A device or a pipe is
 * written straight through. */
bool file_write(const Context *context, const char *path, const void *data, size_t length,
                Diagnostic *diagnostic);
/* Adds to a file that was opened for appending. If the text does not fit, none of it stays. */
bool file_append(int descriptor, const char *path, const Buffer *text, Diagnostic *diagnostic);
