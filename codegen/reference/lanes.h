/* A tensor as a series of lanes: the runs of elements that differ only in chosen dimensions. */
#pragma once

#include "analysis/eval/eval.h"
#include "codegen/reference/data.h"
#include "ir/work.h"

/* It points into itself, so it may not be moved once it is started. */
typedef struct {
    Tensor view; /* with the chosen dimensions last */
    Size sizes[RANK_LIMIT], strides[RANK_LIMIT];
    Cursor cursor; /* goes through one lane after another; a copy of it can read a lane again */
    int64_t count, length;
} Lanes;

/* `dims` has a bit for each chosen dimension. */
void lanes_start(Lanes *lanes, const Tensor *tensor, uint64_t dims);
/* Moves the cursor from the start of a lane to the start of the next. */
void lanes_skip(Lanes *lanes);

/* The bits of the dimensions that the node's `dim` names in its first argument. */
uint64_t lanes_of_call(const Evaluator *evaluator);
/* Those that a reduction takes away: as above, but all of them where none is named. */
uint64_t lanes_reduced(const Evaluator *evaluator);
