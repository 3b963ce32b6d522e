/* Random attentions with all that the libraries take, and their gradients. */
#pragma once

#include "tests/unit/trial.h"

/* These set the trial's routine and fill its buffers. The last follows a run of one of the others,
 * and gives false if that attention has no gradient. */
void trial_begin_heads(RoutineTrial *trial);
void trial_begin_gpu_heads(RoutineTrial *trial);
bool trial_begin_head_gradients(RoutineTrial *trial);
/* Against plain loops. NULL if all its results are right; else it says where one is not. A GPU
 * rounds the weights to the dtype of the operands, and may skip a hidden NaN. */
const char *trial_check_heads(RoutineTrial *trial, bool is_on_gpu);
/* Of all its results, but for the signs of zeros. */
uint64_t trial_hash_results(const RoutineTrial *trial);
