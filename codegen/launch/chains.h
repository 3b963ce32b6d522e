/* Finds the launches that the library may run as a chain: convolutions that widen an image only for
 * the next ones to narrow it again, as an inverted bottleneck does. */
#pragma once

#include "codegen/launch/launch_plan.h"

/* Sets each launch's `follower_count`, for the plan's present sizes. */
void chains_find(LaunchPlan *plan);
/* The last launch that may be running while that one is. */
int chains_end(const LaunchPlan *plan, int launch);
