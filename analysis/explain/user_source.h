/* The line of the user's Python that a location names, where the file is at hand. */
#pragma once

#include "ir/diagnostic.h"
#include "ir/style.h"

/* Zeroed but for `context` and `dump`, it is ready. */
typedef struct {
    Context *context;
    const Source *dump; /* files are looked for beside it, then at the path that it prints */
    Map files;
} UserSources;

/* `location` is FILE:LINE with or without :COLUMN. Gives the line without its indent, or NULL. */
const char *user_source_line(UserSources *sources, const char *location);
/* Prints it as a line of its own, if there is one. */
void user_source_print(UserSources *sources, const char *location, Screen *screen);
void user_sources_free(UserSources *sources);
