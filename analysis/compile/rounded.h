/* TorchScript prints a small tensor constant, but not all of its digits. */
#pragma once

#include "analysis/compile/program.h"

/* Before a run: refuses a constant with four places that is not among the program's tensors, unless
 * data may be made up. Any other that is rounded is noted. */
bool program_check_rounded(const Program *program, bool may_make_up, StringList *notes,
                           Diagnostic *diagnostic);
