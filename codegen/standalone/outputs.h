/* The memory of an exported model's outputs. It is used again by the next run, unless that is given
 * it as an input. */
#pragma once

#include "codegen/launch/launch_plan.h"
#include "codegen/standalone/interface.h"

typedef struct {
    char *bytes;
    size_t size;
    bool is_taken;
} OutputBlock;

/* Zeroed, it is ready. */
typedef VEC(OutputBlock) OutputBlocks;

/* Before a run: gives bytes to the plan's outputs. This and the next are false for lack of memory.
 */
bool outputs_provide(OutputBlocks *blocks, LaunchPlan *plan, const IrscopeArray *inputs, int count);
/* After it. Those that are not dense and new are copied. */
bool outputs_collect(OutputBlocks *blocks, const LaunchPlan *plan, IrscopeArray *outputs);
void outputs_free(OutputBlocks *blocks);
