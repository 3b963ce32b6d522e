/* The memory of an exported model's outputs. It is used again by the next run, unless that is given
 * it as an input. */
#pragma once

#include "codegen/standalone/model.h"

/* Before a run: gives bytes to the plan's outputs. */
bool outputs_provide(Standalone *model, LaunchPlan *plan);
/* After it. Those that are not dense and new are copied. */
bool outputs_collect(Standalone *model, const LaunchPlan *plan, IrscopeArray *outputs);
/* Makes a dense copy of a tensor in that storage, on the host. */
void outputs_gather(char *to, const char *storage, const DLTensor *tensor);
