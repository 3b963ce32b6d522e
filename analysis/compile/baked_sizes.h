/* An FX graph holds only for the sizes and the plain arguments that it was made for. */
#pragma once

#include "analysis/compile/program.h"

/* How the first call that the graph was not made for differs; or NULL. The calls are bound. A
 * condition that cannot be decided is noted. */
const char *program_misfit(Program *program);
