/* The cases to measure: those of some folders, or the built-in ones. */
#pragma once

#include "cli/command.h"
#include "ir/file.h"

typedef struct {
    const char *suite, *name;
    const char *text;                              /* the graph of a built-in case; else NULL */
    const char *model, *calls, *inputs, *expected; /* paths, or NULL */
} Case;

typedef VEC(Case) CaseList;

/* The operands' cases, sorted by suite and name, and cut down by --only and the partition. */
bool cases_choose(Command *command, CaseList *cases);
