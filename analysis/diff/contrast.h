/* Telling two types, literals or values apart. The texts live as long as the context. */
#pragma once

#include "ir/graph.h"

/* The same, but for the ___torch_mangle_N by which one process numbers its classes. */
bool types_alike(const Type *a, const Type *b);
/* Whether one type says what the other denies, rather than only more or less. */
bool types_conflict(const Type *a, const Type *b);
const char *contrast_brief(Context *context, const Type *type); /* interned */
/* "NEW, not OLD", in brief if that shows the difference. */
const char *contrast_types(Context *context, const Type *old, const Type *new);
const char *contrast_literal(Context *context, const Literal *literal); /* which may be NULL */
/* A constant's value, or any other's name. */
const char *contrast_value(const Graph *graph, ValueId value);
