/* The line of the user's Python that a location names, where the file is at hand. */
#pragma once

#include "analysis/report/fix.h"

typedef struct {
    const char *location, *code; /* FILE:LINE, and that line's text */
} UserLine;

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
/* The same for a line that is known already, or NULL. */
void user_code_print(const char *code, Screen *screen);
/* Fills in the file, its path and the line. False if there is no such line, or a diff could not
 * name the file. */
bool user_source_locate(UserSources *sources, const char *location, SourceEdit *edit);
void user_sources_free(UserSources *sources);
