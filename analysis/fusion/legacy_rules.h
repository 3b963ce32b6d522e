/* Which nodes the legacy fuser takes. */
#pragma once

#include "analysis/compile/settings.h"
#include "analysis/graph/remark.h"

bool legacy_lists(const Operator *op); /* in some form */
/* Whether it is a pointwise operator that the fuser has code for, on whatever device. */
Verdict legacy_check_map(const Graph *graph, NodeId node);
Verdict legacy_check_cat(const Graph *graph, NodeId cat);
/* Of the outputs that are used. */
Verdict legacy_check_devices(const Graph *graph, NodeId node, const Settings *settings);
/* Whether one kernel can take the arguments of both. */
Verdict legacy_check_arguments(const Graph *graph, NodeId a, NodeId b);
