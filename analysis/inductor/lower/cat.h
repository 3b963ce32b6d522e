/* A cat is either pointwise work, which picks one of its inputs for each element and fuses like any
 * other, or a buffer into whose parts the inputs are written. */
#pragma once

#include "analysis/inductor/lower/table.h"

typedef struct {
    Lazy *tensor;
    ValueId value; /* none for the filling of a pad */
} CatPart;

typedef struct {
    CatPart *parts;
    int count, dimension;
    SizeList sizes;
} Cat;

bool cat_is_pointwise(Lowerer *l, const Cat *cat);
bool cat_has_overwritten_input(Lowerer *l, const Cat *cat);

/* Whether a buffer may yet be placed inside another. */
static inline bool buffer_can_move(const Lowerer *l, int buffer)
{
    return lowerer_buffer(l, buffer)->layout_kind == LAYOUT_FLEXIBLE &&
           !lowerer_buffer(l, buffer)->is_allocated_by_call;
}
