/* Which calls a plan serves, and what its sizes are in each: straight-line arithmetic on a table of
 * numbers, and guards on the results. It is what is left of a SizeScope once nothing more is asked.
 */
#pragma once

#include "ir/size.h"

/* These name places in the table. */
typedef struct {
    SizeOp op;
    int32_t result, left, right;
} SizingStep;

typedef struct {
    Relation relation;
    int32_t left, right;
} SizingGuard;

typedef VEC(int64_t) NumberList;

/* Zeroed, it admits the calls that have no numbers. */
typedef struct {
    int given_count;  /* the table starts with the call's numbers */
    NumberList table; /* a place that no step fills holds a constant */
    VEC(SizingStep) steps;
    VEC(SizingGuard) guards;
} Sizing;

/* Fills in the table. False if a guard fails or a step overflows. */
bool sizing_admits(Sizing *sizing, const int64_t *given);
void sizing_free(Sizing *sizing);
