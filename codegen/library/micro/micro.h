/* The innermost loops of the routines. This folder is compiled once for each width of vector. */
#pragma once

#include <stdbool.h>

enum { PANEL_LIMIT = 4 };

typedef struct {
    int lanes;
    int widest;       /* panel that is the quickest, in vectors; the loops take up to PANEL_LIMIT */
    int tile_vectors; /* about as many sums as a tile has */
    bool is_emulated; /* by narrower vectors, in a build that is for testing it */
    const struct ProductLoops *product;
    const struct StreamLoops *stream;
    const struct QuantisedLoops *quantised;
    const struct ConvolutionLoops *convolution;
    const struct AttentionLoops *attention;
    const struct CopyLoops *copy;
} Micro;

extern const Micro micro_128, micro_256, micro_512;
