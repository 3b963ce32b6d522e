/* Products and convolutions over panels. A convolution is a product whose left rows overlap: each
 * is the window of one pixel, read where it lies in a channels-last image. Each of its groups has
 * panels of its own.
 *
 * A thread takes a block of rows that stays in its cache through one panel after another. Unless
 * the weight comes packed, it packs each panel just before that, and fetches the next one's
 * elements meanwhile. A narrow weight is thus only ever widened a panel at a time. */
#pragma once

#include "codegen/library/panels.h"
#include "codegen/library/windows.h"

typedef struct {
    TermRun *items;
    int count;
} TermRuns;

/* The terms that are summed before the result goes back to memory: all taps of some channels. In
 * a panel the channels are innermost. */
typedef struct {
    int64_t first_channel, channel_count;
    TermRuns *runs; /* of each patch */
} TermPass;

typedef struct {
    Panels panels;         /* of one group */
    RoutineOperand weight; /* of one group: its columns, the kernel if any, and its channels */
    int64_t groups, group_stride, taps;
    TermPass *passes;
    int pass_count;

    Patches patches;
    RoutineOperand rows; /* the left factor as a matrix, if it is one; a patch then has no places */
    int64_t row_count, block_rows, block_panels;
    bool is_cached; /* the weight stays in a core's cache from one block to the next */

    /* How many elements the loops take for one: 2 for pairs of BFloat16s. Runs and places count
     * in those. */
    int unit;
    bool copies_rows; /* each block's, since they are narrow or their terms lie apart */
    /* Each thread's desk has a panel, then those rows, then the sums of a narrow result. */
    int64_t desk_size, rows_start, sums_start;
    size_t desks_offset;
} DirectPlan;

bool direct_prepare_product(PreparedRoutine *prepared);
bool direct_prepare_convolution(PreparedRoutine *prepared);
