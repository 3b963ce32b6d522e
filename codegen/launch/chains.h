/* Finds the launches that need no barrier between them:
 *
 *   - convolutions that widen an image only for the next ones to narrow it again, as an inverted
 *     bottleneck does. The library runs them as a chain.
 *   - products of the same few rows, such as a token's query, key and value. Their routines run
 *     abreast, and then the rest of each launch. */
#pragma once

#include "codegen/launch/launch_plan.h"

/* Sets each launch's `follower_count`, for the plan's present sizes. */
void chains_find(LaunchPlan *plan);
/* The last launch that may be running while that one is. */
int chains_end(const LaunchPlan *plan, int launch);
