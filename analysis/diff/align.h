/* Two graphs line against line. Lines are paired by the diff's matching, never by their text.
 * The rows follow the second graph, so lines of the first may stand out of their order. */
#pragma once

#include "analysis/diff/listing.h"

typedef enum { ROW_SAME, ROW_CHANGED, ROW_REMOVED, ROW_ADDED } RowMark;

typedef struct {
    const ListedLine *lines[2]; /* NULL on the side that lacks it */
    RowMark mark;
    bool is_news; /* it shows a change, and the first of its like */
} AlignedRow;

typedef struct {
    VEC(AlignedRow) rows;
    LineList lines[2];
    Arena texts;
} Alignment;

/* `verbatim` chooses between the two listings of listing.h. */
void alignment_make(Alignment *alignment, const Diff *diff, bool verbatim);
void alignment_free(Alignment *alignment);
