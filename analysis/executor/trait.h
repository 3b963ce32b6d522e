/* One thing about one argument that a guard can care about, followed from call to call. */
#pragma once

#include "analysis/executor/run.h"

typedef struct {
    GuardKind kind; /* size, stride, rank, dtype, device, requires-grad or value */
    int argument;
    int dimension; /* of a size; else -1 */
} Trait;

/* A number that is equal where the trait is, or -1 where the argument has no such thing. For
 * strides it stands for the layout, so that it does not change with the sizes. */
int64_t trait_in(Trait trait, const Call *call);
void trait_print_value(Trait trait, const Call *call, Buffer *out);
/* x.size(0), x.dtype, k */
const char *trait_name(Trait trait, const Graph *graph);
/* Steps through all that a call has of `trait->kind`, starting from an argument of -1. */
bool trait_next(Trait *trait, const Call *call);
