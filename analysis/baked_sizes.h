/* An FX graph is made for the sizes that its placeholders state, and may be wrong for any other. */
#pragma once

#include "analysis/program.h"

/* A warning if the bound program is such a graph, and a call has other sizes; else NULL. */
const char *program_baked_sizes(const Program *program);
