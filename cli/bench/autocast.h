/* A case as it would have been traced under torch.autocast. */
#pragma once

#include "analysis/compile/program.h"

/* Casts the arguments of each operator that has a policy. The inputs and weights stay as they are.
 */
void program_autocast(Program *program, Dtype lower, bool is_for_gpu);
