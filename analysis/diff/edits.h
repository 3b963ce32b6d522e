/* The difference between two FX graphs, boiled down to what their author changed. */
#pragma once

#include "analysis/report/user_source.h"

/* Texts are the context's. */
typedef struct {
    char sign;           /* + for an operator that came, - for one that went, else ~ */
    const char *message; /* "tanh gave way to erf" */
    UserLine line;       /* in the second graph, unless only the first has it */
} GraphEdit;

typedef VEC(GraphEdit) GraphEdits;

/* Appends them. False if either text cannot be read. */
bool graph_find_edits(Context *context, const char *before, const char *after, GraphEdits *edits);
