/* What one call of a compiled graph reads and writes, kernel by kernel. Caches are not modelled. */
#pragma once

#include "analysis/compile/compilation.h"

typedef struct {
    double moved;  /* bytes read and written, over all its runs; none for a view */
    double result; /* bytes of its results, over all its runs */
    bool ran;
} NodeTraffic;

typedef struct {
    NodeTraffic *nodes;
    uint64_t *results; /* by node of the input: a hash of its last result's dtype and sizes */
    double total;
} Traffic;

/* It must be freed even on failure. */
bool traffic_measure(Traffic *traffic, Compilation *compilation);
void traffic_free(Traffic *traffic);
