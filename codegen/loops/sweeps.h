#pragma once

#include "codegen/loops/loops.h"

/* For a nest that is not yet scheduled. */
void nest_join_sweeps(Nest *nest, Arena *arena);
