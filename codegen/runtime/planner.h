/* Making a launch plan: each storage becomes a slot, and each size that hangs on the call's a
 * patch.
 */
#pragma once

#include "codegen/launch/arguments.h"
#include "codegen/launch/launch_plan.h"
#include "codegen/runtime/sizing_builder.h"

/* The caller zeroes it, and sets the first. */
typedef struct {
    LaunchPlan *plan;
    Map numbers; /* one more than that of a storage's slot */
    Map open;    /* the expressions of the plan's numbers that have any, by their addresses */
    SizeArray spans, byte_offsets; /* of each slot and each output, which may yet move */
    /* Of each launch, if the caller lists them. It then allows their copies to be spared. */
    VEC(const Kernel *) kernels;
} Planner;

/* These come first. */
void planner_add_inputs(Planner *planner, const Arguments *arguments);
/* A storage that is no input is a constant if it is read-only, lent if it has other bytes, and else
 * the plan's to place. */
void planner_add_launch(Planner *planner, const Kernel *kernel, Launch launch);
/* A tensor that the host has made of known elements, before any launch reads it. Longs may be
 * sizes. */
void planner_add_numbers(Planner *planner, const Tensor *tensor);
void planner_add_output(Planner *planner, const Tensor *tensor);
/* After all those. `given` is what the call's numbers were followed as, in a scope whose guards say
 * which other calls the plan serves. With no scope it serves none. */
void planner_guard(Planner *planner, const SizeArray *given, const SizeScope *scope);
/* Frees the planner. False if the plan needs more memory than the machine has. */
bool planner_finish(Planner *planner);

/* copies.c */
void planner_spare_copies(Planner *planner);
