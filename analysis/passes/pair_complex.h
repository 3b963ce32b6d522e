/* The last step of split-composites. It leaves no work on complex numbers in a graph, only their
 * views. split_complex.c has the method. */
#pragma once

#include "analysis/compile/compilation.h"

bool pair_complex(Compilation *compilation);
