/* The parts that a picture is folded into. A part is a range of boxes, so folding makes no cycle.
 * A closed one is drawn as one box, and an open one as its children. */
#pragma once

#include "viz/picture.h"

typedef struct {
    int first, end;
    int cluster;       /* that it stands in */
    int own;           /* the cluster that it is, or 0 */
    const char *scope; /* that all its boxes are in, up to `scope_length` */
    int scope_length;
    bool is_module;               /* it is one call of that scope */
    int repeats;                  /* it is so many copies of what comes before it */
    uint64_t hash;                /* the same for parts with the same operators */
    int first_child, child_count; /* once it is open */
    bool is_settled;              /* it has been opened, or never will be */
} Part;

typedef VEC(Part) PartList;

static inline int part_size(const Part *part)
{
    return part->end - part->first;
}

/* A tree, with the whole picture first, that has at most `budget` closed parts. Boxes with no scope
 * are given one. */
PartList parts_choose(Picture *picture, int budget);
