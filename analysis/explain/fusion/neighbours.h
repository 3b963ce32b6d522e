/* What stands next to an unfused operator. */
#pragma once

#include "analysis/explain/fusion/fusion_report.h"

/* An operator that is fused or could be: one that feeds the node, one that the node feeds, and one
 * that does either across the edge of a branch or loop. Or none. */
NodeId neighbour_before(const FusionReport *report, NodeId node);
NodeId neighbour_after(const FusionReport *report, NodeId node);
NodeId neighbour_across(const FusionReport *report, NodeId node);
/* A notable operator on either side that the fuser refuses, or none. */
NodeId neighbour_refused(const FusionReport *report, NodeId node);

/* ", between aten::mm and aten::view", as far as there are operators on either side. */
void neighbours_print(const FusionReport *report, NodeId node, Buffer *out);

/* The node's fusion group, or else itself. */
NodeId node_kernel(const Graph *graph, NodeId node);
/* The move rule names any node that must run between two. One that the fuser refuses tells the user
 * more, so this names the first such on a path of data between them, if one is near. */
Verdict neighbour_to_blame(const FusionReport *report, NodeId a, NodeId b, Verdict verdict);
