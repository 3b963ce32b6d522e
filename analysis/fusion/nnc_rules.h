/* Whether NNC takes a node, given the types that profiling found. */
#pragma once

#include "analysis/compile/settings.h"
#include "analysis/graph/remark.h"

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
/* Whether it is the refusal of CPU tensors, where cpu_fusion is off. */
bool nnc_blames_cpu(Verdict verdict);

#define CPU_FUSION_NOTE                                                                            \
    "nothing fuses on CPU tensors, as PyTorch's official wheels lack LLVM. --device cuda shows a " \
    "GPU, and --set cpu_fusion=true a build with LLVM"
