/* From the symbols and guards that a call was followed with, to a sizing. */
#pragma once

#include "codegen/launch/sizing.h"

typedef VEC(Size) SizeArray;

/* The caller zeroes it, and sets the first. */
typedef struct {
    Sizing *sizing;
    Map constants;       /* one more than the place of each */
    VEC(int32_t) places; /* one more than that of each expression, by id */
    bool lacks_symbol;   /* one was met that the call does not give, so the sizing is of no use */
} SizingBuilder;

/* `given` is what each number of the call was followed as. The scope may be NULL. */
void sizing_begin(SizingBuilder *builder, const SizeArray *given, const SizeScope *scope);
/* Where the table will have it. */
int32_t sizing_place(SizingBuilder *builder, Size size);
void sizing_end(SizingBuilder *builder);
