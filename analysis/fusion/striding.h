/* Stride descriptors: what a kernel for any sizes may assume of a tensor's layout. */
#pragma once

#include "analysis/eval/eval.h"

/* The `striding_inputs_desc` of a group's tensor parameters, as the evaluator has them. */
const Literal *striding_of_inputs(Evaluator *evaluator, BlockId body);
/* Its `striding_outputs_desc`. Such a kernel writes contiguous or channels-last tensors only. */
const Literal *striding_of_outputs(Evaluator *evaluator, BlockId body);
