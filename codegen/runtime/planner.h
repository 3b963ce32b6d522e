/* Making a launch plan: each storage becomes a slot, and those that the launches make for each
 * other get places in the workspace. A place is used again once its last launch is over. */
#pragma once

#include "codegen/launch/arguments.h"
#include "codegen/launch/launch_plan.h"

typedef struct {
    int first, last; /* the launches that need a slot */
} Lifetime;

/* The caller zeroes it, and sets the first. */
typedef struct {
    LaunchPlan *plan;
    Map numbers;             /* one more than that of a storage's slot */
    VEC(Lifetime) lifetimes; /* by slot */
} Planner;

/* These come first. */
void planner_add_inputs(Planner *planner, const Arguments *arguments);
/* A storage that is no input is a constant if it is read-only, lent if it has other bytes, and else
 * the plan's to place. */
void planner_add_launch(Planner *planner, const Kernel *kernel, Launch launch);
void planner_add_output(Planner *planner, const Tensor *tensor);
/* Frees the planner. False if the plan needs more memory than the machine has. */
bool planner_finish(Planner *planner);
