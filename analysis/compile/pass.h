/* The table of passes.
 *
 * A pass changes compilation->graph. What it does may hang on the graph's text, the settings and
 * the calls, but not on ids or on the order of use lists: a dump that is read back must go on as
 * the original would. */
#pragma once

#include "ir/diagnostic.h"

typedef struct Compilation Compilation;

typedef struct {
    const char *name, *summary;
    bool (*run)(Compilation *compilation); /* false if a call does not fit the graph */
} Pass;

#define X(function, name, summary) bool function(Compilation *compilation);
#include "analysis/compile/passes.def"
#undef X

extern const Pass pass_table[];
extern const int pass_count;

const Pass *pass_find(const char *name, Diagnostic *diagnostic);
