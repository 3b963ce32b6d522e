/* What kind of work an operator's lowering is, and over which dimensions. The native fuser decides
 * by the kind. */
#pragma once

#include "ir/operator.h"

typedef enum {
    WORK_NONE,      /* it has no lowering */
    WORK_POINTWISE, /* an element comes from those at the same place */
    WORK_MOVE,      /* or from a place that its own place decides */
    WORK_GATHER,    /* or from a place that data decides */
    WORK_REDUCTION, /* it sums, or the like, over whole dimensions */
    WORK_SCAN,
    WORK_SCATTER, /* it puts elements in places that data decides, as a sort does too */
    WORK_WINDOW,
    WORK_PRODUCT,
} Work;

Work overload_work(const Overload *overload);

/* A bit for each dimension that an int or a list of ints names. Anything else names none. */
uint64_t dims_named(Datum dims, int rank);
/* Those that a reduction takes away, given its `dim`: all of them where none is named. */
uint64_t overload_reduced_dims(const Overload *overload, Datum dims, int rank);
/* How many dimensions a pool or a resize works on, in a tensor of that rank. */
int overload_spatial_rank(const Overload *overload, int rank);
/* The place of the first factor of a matrix product or a linear layer. The second is next. */
int overload_first_factor(const Overload *overload);
/* Whether it changes the elements of an argument, and not just its sizes as squeeze_ does. */
bool overload_writes_elements(const Overload *overload, const Datum *arguments /* or NULL */);
/* Whether its lowering can put the result straight into an argument. */
bool overload_works_in_place(const Overload *overload);
/* What a scatter with that `reduce` combines elements by, or 0 if there is no such one. */
FormulaOp reduction_named(const char *name);
