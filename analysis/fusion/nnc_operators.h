/* The operators that NNC has code for. */
#pragma once

#include "analysis/compile/settings.h"
#include "analysis/graph/remark.h"

bool nnc_lists(const Operator *op); /* in some form, and under its default settings */
/* It looks at the operator and its overload, and not at what profiling saw. */
Verdict nnc_check_operator(const Graph *graph, NodeId node, const Settings *settings);
