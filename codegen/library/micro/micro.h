/* The innermost loops of the routines. This folder is compiled once for each width of vector. */
#pragma once

typedef struct {
    int lanes;
    int widest; /* panel that leaves registers for enough rows, in vectors */
    const struct ProductLoops *product;
    const struct ConvolutionLoops *convolution;
    const struct AttentionLoops *attention;
    const struct CopyLoops *copy;
} Micro;

extern const Micro micro_128, micro_256, micro_512;
