/* What an NNC kernel gives, read off its types rather than worked out operator by operator. */
#pragma once

#include "analysis/eval/eval.h"

/* Sets the outputs of a group whose guard has passed. False if the types do not tell, or if a
 * result is so small that later sizes may be computed from its elements. */
bool kernel_give_results(Evaluator *evaluator, NodeId group);
