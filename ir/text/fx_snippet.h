/* A few lines of Python, read into the middle of a graph. */
#pragma once

#include "ir/build.h"

typedef struct {
    const char *name;
    ValueId value; /* or none, for the constant */
    Datum constant;
} SnippetVariable;

/* Each line but the last is `a = ...`, `a, b = ...` or `a[i] = ...`, over FX's expressions. The
 * last is an expression. Gives the number of its values, or 0 if the text cannot be read. */
int fx_snippet_build(Builder builder, const char *python, const SnippetVariable *variables,
                     int count, ValueId results[RESULT_LIMIT]);
