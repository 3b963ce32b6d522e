/* A weight that the graph writes to, such as a static cache, is a state. As a weight it would rule
 * out a launch plan, and since it might share memory with the others, none of those could be
 * packed. */
#pragma once

#include "analysis/compile/program.h"

/* Makes the states plain inputs of the program's graph. `is_state`, by input, may be NULL. */
void states_become_inputs(const Program *program, bool *is_state);
