/* From an export to the files of its library, through the system's linker. */
#pragma once

#include "cli/command.h"
#include "codegen/export/export.h"

typedef struct {
    const char *library, *header;
    const char *name;    /* for C */
    const char *runtime; /* the object that every library for its device has */
    const char *linker;
} LinkJob;

/* Finds all that it can before the long work: the names, the runtime and the linker. */
bool link_plan(Command *command, const char *path, bool is_for_gpu, LinkJob *job);
/* Writes both files whole, or neither. */
bool link_library(Command *command, const LinkJob *job, const Export *export);
