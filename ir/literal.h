/* The values of attributes. A literal keeps its spelling, so a dump prints as it was read. */
#pragma once

#include "ir/datum.h"

typedef enum {
    LITERAL_DATUM,  /* a number, a string, None, or a list, tuple or dict of them */
    LITERAL_TENSOR, /* `datum` is a tensor where its elements were printed, else unknown */
    LITERAL_TYPES,  /* one type, or a list of them */
    LITERAL_OPAQUE, /* only text to us: an enum, an object, a list of tensors */
} LiteralKind;

/* What printing did to a tensor's elements. */
typedef enum {
    ROUNDING_NONE,
    ROUNDING_SIX_DIGITS, /* a lone element that fills all six */
    ROUNDING_FOUR_PLACES,
} Rounding;

typedef struct {
    LiteralKind kind;
    const char *text;
    Datum datum;
    int type_count;
    const Type *const *types;
    Rounding rounding;
} Literal;

/* Literals with the same spelling are the same pointer. Tensors and lists of them are the
 * exception: what is printed of them is rounded or left out, so two are never taken for equal. What
 * `model` points to, its text aside, must live in the context's arena. */
const Literal *literal_intern(Context *context, const char *text, size_t length, Literal model);
/* NULL where no literal has that spelling yet. */
const Literal *literal_find(Context *context, const char *text, size_t length);

/* Spelled as PyTorch spells a constant of `type`. The datum is copied, and holds no tensor. */
const Literal *literal_from_datum(Context *context, Datum datum, const Type *type);
const Literal *literal_int(Context *context, int64_t number);
const Literal *literal_string(Context *context, const char *text);
const Literal *literal_type(Context *context, const Type *type);
const Literal *literal_type_list(Context *context, const Type *const *types, int count);
