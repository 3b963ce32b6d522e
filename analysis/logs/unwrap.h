/* A program's output, taken back out of a saved notebook or of a log collector's records. It is
 * read as a stream. Where records name their sender, each line starts "SENDER | ". */
#pragma once

#include <stdio.h>

#include "ir/text/scanner.h"

typedef struct Unwrapper Unwrapper;

/* NULL if `start`, which is all that has been read of the file, is plain text. */
Unwrapper *unwrap_begin(FILE *file, Slice start);
/* Like fread. */
size_t unwrap_read(Unwrapper *unwrapper, char *bytes, size_t size);
/* Whether some of the output so far was lost in JSON that could not be read. */
bool unwrap_has_lost(const Unwrapper *unwrapper);
/* The file stays open. */
void unwrap_free(Unwrapper *unwrapper);
