/* Which sizes kernels take as parameters: those that follow from the sizes of the call. */
#pragma once

#include "analysis/compile/settings.h"
#include "ir/graph.h"

/* Whether the plans of these settings, `level` fallbacks down, serve other sizes than their own. */
bool settings_leave_sizes_open(const Settings *settings, int level);
/* A copy of a call's arguments, with symbols for the sizes and strides of all but weights, or
 * for the batch size alone. */
const Datum *call_with_symbols(Arena *arena, SizeScope *scope, const Graph *graph,
                               const Datum *arguments, bool batch_only);
