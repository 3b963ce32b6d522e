/* Random attentions with all that only the CPU's library takes, and their gradients. */
#pragma once

#include "tests/unit/trial.h"

/* These two set the trial's routine and fill its buffers. The second follows a run of the first,
 * and gives false if that attention has no gradient. */
void trial_begin_heads(RoutineTrial *trial);
bool trial_begin_head_gradients(RoutineTrial *trial);
/* Against plain loops. NULL if all its results are right; else it says where one is not. */
const char *trial_check_heads(RoutineTrial *trial);
/* Of all its results, but for the signs of zeros. */
uint64_t trial_hash_results(const RoutineTrial *trial);
