/* What pools with fixed windows share with adaptive ones. */
#pragma once

#include "analysis/inductor/lower/extern.h"

enum { WINDOW_RANK_LIMIT = 3, SMALL_WINDOW = 25, SMALL_3D_GRADIENT = 125, EXTENT_LIMIT = 1 << 20 };

typedef struct {
    int64_t size, stride, padding, dilation;
} WindowAxis;

/* Over the last `rank` dimensions. */
typedef struct {
    int rank;
    WindowAxis axes[WINDOW_RANK_LIMIT];
} PoolWindow;

#define POOL_TOO_LARGE "its window is too large for Inductor to unroll"

/* The sizes of its first result. False unless they are as many as its input's. */
bool pool_read_sizes(const LoweringCall *call, SizeList *sizes);
/* Lowers the call as an average of its first argument. A divisor of 0 is each window's count. */
bool pool_average(Lowerer *l, const LoweringCall *call, const PoolWindow *window, SizeList pooled,
                  bool counts_padding, int64_t divisor);
