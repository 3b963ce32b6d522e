/* Whether NNC takes a node, given the types that profiling found. */
#pragma once

#include "analysis/remark.h"
#include "analysis/settings.h"

typedef struct {
    const Graph *graph;
    const Settings *settings;
    bool dynamic; /* the group is going to be generalised over its sizes */
} NncRules;

Verdict nnc_check_node(const NncRules *rules, NodeId node);
/* Whether its tensor inputs are on devices where fusion is on. */
Verdict nnc_check_devices(const NncRules *rules, NodeId node);
/* The one device of a node's tensor inputs, or of a cat's elements; else NULL. */
Device nnc_node_device(const Graph *graph, NodeId node);
